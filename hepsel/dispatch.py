"""Runs the event loop over many inputs, here or on a cluster, skipping those that are finished."""

import functools
import pickle
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from . import registry
from .catalogue import Input, Skipped, output_names, skip
from .console import log, meter
from .errors import HepselError, WriteError
from .job import Job
from .loop import process
from .parallel import dask_cluster, default_workers, in_order, local_processes
from .receipts import Tally

# Small files are mostly Python overhead, which threads cannot share. From this many, that
# outweighs starting a process.
_FILES_PER_PROCESS = 40
_SMALL_FILE_EVENTS = 20_000


@dataclass(frozen=True)
class Execution:
    """How the work is spread. None of it changes a result."""

    workers: int | None = None
    scheduler: str | None = None
    chunk_events: int | None = None

    def __post_init__(self) -> None:
        for option, value in (("--workers", self.workers), ("--chunk-size", self.chunk_events)):
            if value is not None and value < 1:
                raise HepselError(f"{option} must be at least 1, not {value}.")

    @property
    def threads(self) -> int:
        return self.workers or default_workers()


@functools.lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> Job:
    """A job sent by our own process, built once for all the files that a worker gets."""
    job, stages = pickle.loads(parcel)
    registry.script_stages.update(stages)
    job.steps  # noqa: B018 (the plan is built here, before threads can race for it)
    return job


def _attempt(job: Job | bytes, *arguments: Any) -> Tally | HepselError:
    try:
        return process(_unpacked(job) if isinstance(job, bytes) else job, *arguments)
    except WriteError:
        raise
    except HepselError as error:
        return error


def _remote(parcel: bytes, task: tuple[Any, ...]) -> Tally | HepselError:
    return _attempt(parcel, *task)


def _outcomes(
    job: Job, todo: Sequence[Input], names: Mapping[str, str], folder: Path, how: Execution
) -> Generator[Tally | HepselError]:
    events = sum(item.entries for item in todo)
    processes = min(how.threads, len(todo) // _FILES_PER_PROCESS)
    many_small = processes > 1 and events < _SMALL_FILE_EVENTS * len(todo)
    with meter("Selecting events", events) as advance:
        if not (todo and (how.scheduler or many_small)):
            for item in todo:
                name = names[item.fingerprint]
                yield _attempt(job, item, folder, name, how.threads, how.chunk_events, advance)
            return
        import cloudpickle

        work = functools.partial(_remote, cloudpickle.dumps((job, registry.script_stages)))
        tasks = [(i, folder.absolute(), names[i.fingerprint], 1, how.chunk_events) for i in todo]
        with dask_cluster(how.scheduler) if how.scheduler else local_processes(processes) as pool:
            ahead = 1000 if how.scheduler else 4 * processes
            for item, outcome in zip(todo, in_order(pool, work, tasks, ahead), strict=True):
                advance(item.entries)
                yield outcome


def process_all(
    job: Job, inputs: Sequence[Input], folder: Path, finished: Mapping[str, Tally], how: Execution
) -> tuple[list[Tally], list[Skipped]]:
    """The tallies in the order of ``inputs``, and the inputs that turned out to be bad."""
    tallies = {
        item.fingerprint: replace(done, location=item.location)
        for item in inputs
        if (done := finished.get(item.fingerprint)) and done.modified_ns == item.modified_ns
    }
    todo = [item for item in inputs if item.fingerprint not in tallies]
    if tallies:
        log.info("%d of %d files are finished already", len(tallies), len(inputs))
    names = {fingerprint: tally.events_file for fingerprint, tally in finished.items()}
    stems = {item.fingerprint: item.stem for item in todo if item.fingerprint not in names}
    names |= output_names(stems, names.values())

    skipped = []
    # The chunks keep the cores busy, and idle BLAS threads would spin beside them.
    with threadpool_limits(1), closing(_outcomes(job, todo, names, folder, how)) as outcomes:
        for item, outcome in zip(todo, outcomes, strict=True):
            if isinstance(outcome, HepselError):
                skipped.append(skip(item.location, outcome, job.config))
            else:
                tallies[item.fingerprint] = outcome
    return [tallies[i.fingerprint] for i in inputs if i.fingerprint in tallies], skipped
