"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[list[Path], typer.Argument(help="Matrix files, or folders or globs of them.", show_default=False)]
Labels = Annotated[Path, typer.Argument(help="A table written by `precondor label`.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Candidates = Annotated[str, typer.Option(help="all, xabclib, or names with commas between.")]
Model = Annotated[str | None, typer.Option(help="A bundled model's name, or a model folder.")]
Service = Annotated[str | None, typer.Option(help="Ask the service at this URL (or set PRECONDOR_SERVICE).")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the weights, batches and random splits.")]
Steps = Annotated[int, typer.Option(min=1, help="Training steps.")]
