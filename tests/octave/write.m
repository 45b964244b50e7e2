% Wrote the two files beside it, in Octave 10.3.
save_header_format_string("# Created by Octave 10.3.0");
K=sparse([2 -1 0;-1 2 -1/3;0 -1/4 2]); f=[1;1/3;-2]; M=2*K; note="two\n# name: K"; n=3; r=1:3; D=2*eye(3); Z=K*(1+2i); z=f*1i; S=single(full(K)); I=int32(full(4*K)); L=K>0; c={K,1}; s.A=M; s.b=2*f; T=ones(2,2,2); P=eye(3)(:,[2 3 1]); E=sparse(3,3); e=[]; g=@(x) x; global G; G=full(K); t=true; Y=full(Z);
save every_type.txt K f M note n r D Z z S I L c s T P E e g G t Y
A=K; b=f; save system.txt A b
