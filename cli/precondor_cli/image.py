"""`precondor image`."""

from pathlib import Path
from typing import Annotated

import typer

import precondor
from precondor.saving import save_bytes
from precondor_cli.arguments import File
from precondor_cli.hints import Hints, with_hints
from precondor_cli.output import say
from precondor_cli.systems import refuse_to_overwrite


@with_hints
def image(
    file: File,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default NAME.png, here.")] = None,
    zoom: Annotated[int, typer.Option(min=1, max=64, help="Pixels along each block's side.")] = 1,
    *,
    hints: Hints,
) -> None:
    """Draw the 64 x 64 picture that the network sees: red for value, green for density, blue for size."""
    from precondor.advisor.image import as_png, feature_image
    from precondor.matrix.canonical import as_matrix
    from precondor_training.collection import MatrixFile

    output = output or Path(f"{MatrixFile(file).stem}.png")
    refuse_to_overwrite(output, file)
    save_bytes(output, as_png(feature_image(as_matrix(precondor.read_matrix(file, **hints))), zoom))
    say(str(output))
