"""`precondor generate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from precondor.errors import InputError
from precondor.progress import track
from precondor.saving import replacing
from precondor_cli.output import needing_extra, say


def generate(
    names: Annotated[list[str] | None, typer.Argument(help="Generators; by default all.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Gets FAMILY/SEED.npz.")] = Path("generated"),
    count: Annotated[int, typer.Option(min=1, help="Systems from each generator.")] = 94,
    first_seed: Annotated[int, typer.Option(min=0)] = 0,
    list_only: Annotated[bool, typer.Option("--list", help="Print the generators' names.")] = False,
) -> None:
    """Make seeded test systems of many kinds. Files that are there already are kept."""
    import numpy as np

    with needing_extra("label"):
        from precondor_training.collection import GENERATED
        from precondor_training.generators import table

    if unknown := [name for name in names or () if name not in table.GENERATORS]:
        raise InputError(f"Unknown generator {unknown[0]!r}. Choose from: {', '.join(table.GENERATORS)}.")
    if list_only:
        say("\n".join(table.GENERATORS))
        return
    wanted = [(name, seed) for seed in range(first_seed, first_seed + count) for name in names or table.GENERATORS]
    for name, seed in track(wanted, "Generating"):
        path = output / f"{GENERATED}{name}" / f"{seed:03}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            A, b = table.generate(name, seed)
            parts: dict[str, Any] = {"data": A.data, "indices": A.indices, "indptr": A.indptr} | (
                {} if b is None else {"b": b}
            )
            with replacing(path) as draft:  # as save_npz would, with b
                np.savez(draft, format=b"csr", shape=A.shape, _is_array=True, **parts)
    say(f"{output}: {len(wanted)} systems")
