"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[list[Path], typer.Argument(help="Matrix files, or folders or globs of them.", show_default=False)]
Sources = Annotated[
    list[Path], typer.Argument(help="Label tables (.csv), and the matrices that they name.", show_default=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Candidates = Annotated[str, typer.Option(help="all, xabclib, or names with commas between.")]
Model = Annotated[str | None, typer.Option(help="A bundled model's name, or a model folder.")]
Service = Annotated[str | None, typer.Option(help="Ask the service at this URL (or set PRECONDOR_SERVICE).")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the weights, batches and random splits.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Training steps; by default the network's own number.")]
Paper = Annotated[bool, typer.Option("--paper", help="The paper's image-only classifier, not the default network.")]
Token = Annotated[str | None, typer.Option(help="The service's bearer token; better, set PRECONDOR_TOKEN.")]
File = Annotated[Path, typer.Argument(help="A matrix file.", show_default=False)]
Rhs = Annotated[Path | None, typer.Option(help="A file with b: text, CSV, or any of the matrix formats.")]
Rtol = Annotated[float, typer.Option(help="The relative residual to reach.")]
BlockSize = Annotated[int | None, typer.Option(help="Unknowns at each node.")]
Threads = Annotated[int | None, typer.Option(help="The most threads to use.")]
Engine = Annotated[str, typer.Option(help="own, or petsc for PETSc's solvers on all the ranks of mpiexec.")]
