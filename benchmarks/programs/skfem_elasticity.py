"""A block under its own weight, on linear tetrahedra."""

import numpy as np
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity

mesh = skfem.MeshTet.init_tensor(np.linspace(0, 2, 31), *[np.linspace(0, 1, 14)] * 2)
basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()))
K = linear_elasticity(*lame_parameters(1e3, 0.3)).assemble(basis)
weight = skfem.LinearForm(lambda v, _: -v[2]).assemble(basis)
print(np.linalg.norm(skfem.solve(*skfem.condense(K, weight, D=basis.get_dofs(lambda x: x[0] == 0)))))
