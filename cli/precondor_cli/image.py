"""`precondor image`."""

from pathlib import Path
from typing import Annotated

import typer

import precondor
from precondor_cli.arguments import File
from precondor_cli.output import say
from precondor_cli.systems import refuse_to_overwrite


def image(
    file: File,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default NAME.png, here.")] = None,
    zoom: Annotated[int, typer.Option(min=1, max=64, help="Pixels along each block's side.")] = 1,
) -> None:
    """Draw the 64 x 64 picture that the network sees: red for value, green for density, blue for size."""
    from precondor.advisor.image import as_png, feature_image
    from precondor.matrix.canonical import as_matrix
    from precondor_training.collection import MatrixFile

    output = output or Path(f"{MatrixFile(file).stem}.png")
    refuse_to_overwrite(output, file)
    output.write_bytes(as_png(feature_image(as_matrix(precondor.read_matrix(file))), zoom))
    say(str(output))
