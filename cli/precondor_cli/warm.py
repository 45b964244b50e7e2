"""`precondor warm`."""

import contextlib
import io

import precondor
from precondor_cli.output import say


def warm() -> None:
    """Compile every kernel now, so that no later run pauses for that."""
    import numpy as np

    from precondor.compiled.cache import writable_folder
    from precondor.compiled.triad import triad_seconds
    from precondor_stencil import PhaseField, simulate

    precondor.warm()
    with contextlib.redirect_stderr(io.StringIO()):  # or it would advise this very command
        simulate(PhaseField(), np.zeros((8, 8)), 0.1, [PhaseField().tau])
        triad_seconds(64, 1)
    say(f"All kernels are compiled, and kept in {writable_folder()}")
