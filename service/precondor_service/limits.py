"""What one request may cost, and how many may be under way."""

from dataclasses import dataclass

from precondor.files.request import FileLimits

_BYTES_PER_ROW = 160  # the vectors that any work on a matrix needs
_BYTES_PER_ENTRY = 48  # while it is read
_BYTES_PER_RHS_ENTRY = 200  # with x, and x as JSON


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 1 << 30
    decompressed_bytes: int = 4 << 30
    rows: int = 50_000_000
    dense_entries: int = 20_000_000
    solve_seconds: float = 60.0
    solve_bytes: int = 8 << 30
    workers: int = 2
    queue: int = 16  # requests that may be uploading, or waiting for a worker
    stall_seconds: float = 30.0  # of silence within an upload

    @property
    def file(self) -> FileLimits:
        return FileLimits(
            rows=min(self.rows, self.solve_bytes // _BYTES_PER_ROW),
            decompressed_bytes=self.decompressed_bytes,
            entries=min(self.solve_bytes // _BYTES_PER_ENTRY, FileLimits.entries),
            dense_entries=min(self.dense_entries, self.solve_bytes // _BYTES_PER_ENTRY),
            rhs_entries=self.solve_bytes // _BYTES_PER_RHS_ENTRY,
        )
