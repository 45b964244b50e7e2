"""The 3-D systems that can be had at any size, their split into tuning and test models, and their files."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.applications import catalogue
from benchmarks.harness import cached


class Model(NamedTuple):
    kind: str
    split: str


_TUNING_AND_TEST = {
    "edge elements": (["busbar_magnet", "busbar_step", "busbar_eddy"], ["coil_magnet", "coil_eddy", "duct_step"]),
    "rubber": (["rubber_block"], ["rubber_bushing"]),
    "thin walls": (["box_girder"], ["tank_wall"]),
    "Stokes": (["stokes_pipe"], ["stokes_sinkers"]),
    "Oseen": (["oseen_pipe"], ["newton_bowl"]),
    "waves": (["waves_room"], ["waves_lens"]),
    "piezoelectricity": (["piezo_block"], ["piezo_ring"]),
}
MODELS = {
    name: Model(kind, split)
    for kind, splits in _TUNING_AND_TEST.items()
    for split, names in zip(("tuning", "test"), splits, strict=True)
    for name in names
}


def path_of(name: str, unknowns: int) -> Path:
    return catalogue.FOLDER / "sized" / f"{name}_{unknowns}.pickle"


def load(name: str, unknowns: int) -> dict[str, Any]:
    """A in bare CSR, b, and the expert's hints. Another process assembles them, with threads of its own."""

    def make() -> dict[str, Any]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            return worker.submit(_assembled, name, unknowns).result()

    return cached(path_of(name, unknowns), make)


def _assembled(name: str, unknowns: int) -> dict[str, Any]:
    from benchmarks.applications.assembly import at_scale, edge_elements

    is_edges = MODELS[name].kind == "edge elements"
    parts = edge_elements.with_hints(name, unknowns) if is_edges else getattr(at_scale, name)(unknowns)
    A = parts["A"]
    if MODELS[name].split == "test" and not is_edges:
        A.eliminate_zeros()
    A.sum_duplicates()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    return parts | {"b": parts["b"].astype(A.dtype)}
