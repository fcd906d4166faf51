"""Spreading work over threads, local processes or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from .errors import HepselError
from .resources import available_cores

_MOST_DEFAULT_WORKERS = 8
_CONNECT_TIMEOUT_S = 15


def default_workers() -> int:
    """The job's cores, but not all of a large shared machine."""
    return min(available_cores(), _MOST_DEFAULT_WORKERS)


def in_order[Item, Outcome](
    pool: Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Iterator[Outcome]:
    """Like ``pool.map``, but only ``ahead`` items in advance, so that memory stays flat."""
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def on_threads[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Generator[Outcome]:
    """``map`` on several cores: decompression, numba and ONNX Runtime release the GIL."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(pool, work, items, threads + 1)


@contextmanager
def local_processes(workers: int) -> Iterator[Executor]:
    """Fresh interpreters, which unlike multiprocessing's do not run the user's script again."""
    import loky

    pool = loky.ProcessPoolExecutor(workers, env={"OMP_NUM_THREADS": "1"})
    try:
        yield pool
    except loky.BrokenProcessPool as error:
        raise HepselError(
            "A worker process died, perhaps for lack of memory. "
            "Run the command again with fewer --workers; finished files are kept."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    """The workers of a running scheduler, which repeats the tasks of any that die."""
    try:
        import distributed
    except ImportError:
        raise HepselError("--scheduler needs Dask. Install hepsel with the extra [dask].") from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HepselError(f"No Dask scheduler answers at {address}. Check the address.") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise HepselError(
                "Several Dask workers died on one file, perhaps for lack of memory. "
                "Give them more and run the command again; finished files are kept."
            ) from error
