"""What one request may cost, and how many may be under way."""

from dataclasses import dataclass

from precondor.matrix.stored import FileLimits

_BYTES_PER_ROW = 160  # the vectors that any work on a matrix needs


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 1 << 30
    decompressed_bytes: int = 4 << 30
    rows: int = 50_000_000
    solve_seconds: float = 60.0
    solve_bytes: int = 8 << 30
    workers: int = 2
    queue: int = 16  # requests that may wait for a worker
    stall_seconds: float = 30.0  # of silence within an upload

    @property
    def file(self) -> FileLimits:
        return FileLimits(min(self.rows, self.solve_bytes // _BYTES_PER_ROW), self.decompressed_bytes)
