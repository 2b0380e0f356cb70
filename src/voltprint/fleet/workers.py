"""Run the same tasks on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.options import Progress

Result = TypeVar("Result")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
"""Lets Linux reuse freed arrays. Asking the system for each anew costs a tenth of a worker's time."""
CONNECT_SECONDS = 20


class Workers:
    """A pool of processes, here or on a cluster, that reports its progress."""

    def __init__(self, executor: Callable[[], Executor], progress: Progress) -> None:
        self._executor, self._progress = executor, progress

    def each(
        self, step: str, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Result | Exception]]:
        """Each task's number and its result or error, as they finish."""
        self._progress(step, 0)
        executor, lost, done = self._executor(), [], 0
        futures = {executor.submit(function, *task): number for number, task in enumerate(tasks)}
        try:
            for future in as_completed(futures):
                number, error = futures.pop(future), future.exception()
                if isinstance(error, BrokenExecutor):
                    lost.append(number)
                    continue
                done += 1
                self._progress(step, done / len(tasks))
                yield number, error if isinstance(error, Exception) else future.result()
        finally:
            for future in futures:
                future.cancel()
        # A process that dies takes the whole pool along. One at a time, only the task that killed it is lost.
        for number in sorted(lost):
            future = self._executor().submit(function, *tasks[number])
            error, done = future.exception(), done + 1
            self._progress(step, done / len(tasks))
            yield number, error if isinstance(error, Exception) else future.result()


@contextmanager
def workers(scheduler: str | None, progress: Progress) -> Iterator[Workers]:
    """One process a core, each on one thread; or the workers of the Dask `scheduler`."""
    if scheduler is None:
        from loky import get_reusable_executor

        executor = partial(get_reusable_executor, env=ONE_THREAD | KEEP_MEMORY, timeout=300)
        try:
            yield Workers(executor, progress)
        finally:
            executor().shutdown(kill_workers=True)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask; in Voltprint\'s folder, run: pip install ".[cluster]"', ErrorCode.MISSING_PACKAGE
        ) from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {scheduler}: no Dask scheduler answers there ({error})", ErrorCode.MISSING_PACKAGE
        ) from error
    with client:
        progress("Waiting for a worker", 0)
        client.wait_for_workers(1)
        yield Workers(lambda: client.get_executor(pure=False), progress)
