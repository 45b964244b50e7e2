"""Spreads the labelling over a Dask cluster, and adds each matrix's rows to the table as they come."""

import contextlib
import itertools
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, wait

from precondor.errors import InputError
from precondor_training.collection import MatrixFile
from precondor_training.labelling.race import Job, Request, label_matrix
from precondor_training.labelling.table import Label, LabelTable

Outcome = tuple[MatrixFile, InputError | None]


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(address, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
        yield stack.enter_context(client)


def label_files(
    client: Any,
    files: list[MatrixFile],
    table: LabelTable,
    families: dict[str, str],
    request: Request,
) -> Iterator[Outcome]:
    """Yields each file once it is done, or refused. What the table already holds is not timed again."""
    known: dict[str, list[Label]] = defaultdict(list)
    for label in table.labels:
        known[label.matrix].append(label)
    digests = {name: labels[0].digest for name, labels in known.items()}
    queued: set[str] = set()
    waiting = iter(files)
    running: dict[Any, MatrixFile] = {}

    def submit(file: MatrixFile) -> bool:
        if digests.setdefault(file.name, file.digest) != file.digest:
            raise InputError(f"another file was labelled as {file.name}. Rename this one, or use a new table.")
        if request.is_met_by(known[file.name]) or file.name in queued:
            return False
        queued.add(file.name)
        family = families.get(file.name) or file.name.partition("/")[0]
        # The bytes travel with the job, so workers need no shared disk.
        job = Job(file.name, family, file.digest, file.content(), tuple(known[file.name]), request)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            running[client.submit(label_matrix, job, pure=False)] = file
        return True

    while True:
        room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        batch = list(itertools.islice(waiting, max(room, 0)))
        for file in batch:
            try:
                if not submit(file):
                    yield file, None
            except InputError as error:
                yield file, error
        if batch:
            continue
        if not running:
            return
        for future in wait(list(running), return_when="FIRST_COMPLETED").done:
            yield running.pop(future), _record(future, table)


def _record(future: Any, table: LabelTable) -> InputError | None:
    try:
        result = future.result()
    except KilledWorker:
        return InputError("it killed every worker that tried it; it may not fit in memory.")
    if isinstance(result, InputError):
        return result
    table.append(result)
    return None
