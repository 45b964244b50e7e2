"""Draws docs/speed.png from the stored results of `applications` and `end_to_end`."""

import json

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.end_to_end_summary import TIMED_FROM, read_cases
from benchmarks.harness import RESULTS, speed_over

_WIN, _LOSS = "#1f6fb2", "#d1495b"
_FASTER = "times as fast as the peer (below 1, Precondor is slower)"


def main() -> None:
    figure = Figure((12, 7.5), layout="constrained")
    experts, scipy = figure.subplots(1, 2)
    stored = json.loads((RESULTS / "applications.json").read_text())
    marks = {"test": " †", "exported": " *"}
    speeds, names = zip(
        *sorted((own["speed"], name + marks.get(own["split"], "")) for name, own in stored.items()), strict=True
    )
    experts.barh(names, [speed - 1 for speed in speeds], left=1, color=[_WIN if s >= 1 else _LOSS for s in speeds])
    experts.set(xscale="log", xlabel=_FASTER, ylabel="system († kind kept from training, * from people's own programs)")
    experts.set_title(
        "Beside the best of CHOLMOD, PARDISO, MUMPS, KLU,\nUMFPACK, PETSc and hypre, picked with hindsight"
    )
    experts.set_xticks(ticks := [0.1, 0.25, 0.5, 1, 2, 4], map(str, ticks))
    experts.tick_params("y", labelsize=7), experts.margins(y=0.01), experts.xaxis.set_minor_locator(NullLocator())
    experts.axvline(1, color="black", linewidth=0.8)

    cases = [
        each for each in read_cases(RESULTS / "end_to_end.csv") if each.n >= TIMED_FROM and each.rhs in ("own", "ones")
    ]
    cases = [each for each in cases if each.spsolve == "success" and each.spsolve_seconds > 0]
    ratios = [speed_over(each.spsolve_seconds, each.seconds, each.success) for each in cases]
    scipy.scatter([each.spsolve_seconds for each in cases], ratios, 10, [_WIN if s >= 1 else _LOSS for s in ratios])
    scipy.set(xscale="log", yscale="log", xlabel="seconds that spsolve takes", ylabel=_FASTER)
    scipy.set_title("Beside SciPy's spsolve, on SuiteSparse matrices\nof 1,000 rows or more, from unseen families")
    scipy.set_yticks(ticks := [0.1, 1, 10, 100], map(str, ticks))
    scipy.axhline(1, color="black", linewidth=0.8)
    figure.savefig(RESULTS.parent.parent / "docs/speed.png", dpi=90)


if __name__ == "__main__":
    main()
