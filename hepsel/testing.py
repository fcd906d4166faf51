"""Checks that a stage keeps its contract, for the tests of those who write one."""

import copy
import functools
import itertools
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import tomli_w

from . import registry
from .arrays import concatenate, take
from .config import overlay, resolve
from .errors import HepselError
from .files import summary_text
from .model import Model, pack, unpack
from .plan import Plan, input_columns
from .result import Result
from .sample import Sample, compute
from .stage import Columns, Fitter, Probe, Processor, Stage
from .step import Step, describe
from .training import train_steps

_TRAINING_EVENTS = 20_000
_CHECKED_EVENTS = 300


class ContractError(AssertionError):
    """A stage broke its contract. The message starts with the rule."""


def check_stage(
    stage: Stage | type[Stage] | str,
    events: Columns | Result | Path | str,
    *,
    rtol: float = 0.0,
    **settings: Any,
) -> None:
    """Train ``stage`` on ``events``, and raise ``ContractError`` if it breaks a rule.

    ``events`` is an output folder, whose inputs and trained model then give the columns that
    the stage needs, or arrays by name. With arrays, ``settings`` are fields of ``Config`` that
    bring in upstream stages, which are trained on them. A stage that is named, and that the
    folder's model holds, is checked as it was trained there. ``rtol`` allows for rounding.
    """
    if isinstance(events, Path | str):
        events = Result(events)
    result = events if isinstance(events, Result) else None
    own = stage() if isinstance(stage, type) else stage
    with _registered(own):
        step, plan, sample = _prepared(own, events, result, settings)
        with _rule(step.stage, "options round trip"):
            table = tomli_w.dumps(step.stage.model_dump(mode="json", exclude_none=True))
            loaded = type(step.stage)(**tomllib.loads(table))
            _require(loaded.model_dump() == step.stage.model_dump(), "they change in TOML")
        if not step.stage.learned:
            with _rule(step.stage, "training"):
                step.stage.learned.update(step.stage.train(replace(sample, step=step)) or {})
        with _rule(step.stage, "save and load"):
            loaded.learned.update(unpack(*pack("stage", step.stage.learned)))
            loaded.peers.extend(step.stage.peers)
        if isinstance(loaded, Processor):
            _check_processor(step, replace(step, stage=loaded), plan, sample, rtol)
        elif isinstance(loaded, Probe):
            _check_probe(step, replace(step, stage=loaded), sample)
        elif isinstance(loaded, Fitter):
            if result is None:
                raise HepselError(f"`{loaded.name}` fits spectra. Check it on an output folder.")
            with _rule(loaded, "plain record"):
                summary_text(loaded.summarise(result))


@contextmanager
def _registered(stage: Stage | str) -> Iterator[None]:
    before = dict(registry.script_stages)
    try:
        if isinstance(stage, Stage):
            registry.register(type(stage))
        yield
    finally:
        registry.script_stages.clear()
        registry.script_stages.update(before)


def _prepared(
    stage: Stage | str, events: Any, result: Result | None, settings: Mapping[str, Any]
) -> tuple[Step, Plan, Sample]:
    """The stage's step in a plan in which everything upstream of it is trained."""
    name = stage if isinstance(stage, str) else stage.name
    base = result.model.config.model_dump() if result else {}
    config = resolve(overlay(overlay({"recipe": "none"}, base), settings))
    records = dict(result.model.records) if result else {}
    if isinstance(stage, Stage):
        records.pop(name, None)
        config.options[name] = {}
    plan = _PlanWith(config, stage)
    step = plan.step(name)
    steps = plan.closure([*plan.steps_for([]), step], training=True)
    for trained in steps:
        if result and trained.key in records:
            trained.stage.learned.update(unpack(records[trained.key], result.model.files))
    names = [*input_columns(steps, training=True)]
    if result:
        total = result.summary["events"]
        events = result.read_input(names, np.arange(min(total, _TRAINING_EVENTS)))
    for column in set(names) - set(events):
        raise HepselError(f"`{name}` needs the column `{column}`. Give it, or an output folder.")
    columns = {column: events[column] for column in names} or {"status": np.zeros(0, np.uint8)}
    sample = replace(Sample.from_columns(columns), plan=plan)
    upstream = [other for other in steps if other is not step]
    sample = train_steps(Model(config), upstream, sample, lambda s: s.key not in records)
    return step, plan, sample


class _PlanWith(Plan):
    """A plan that copies the options under test, which are not yet known to validate twice."""

    def __init__(self, config: Any, stage: Stage | str) -> None:
        self._tested = stage
        super().__init__(config)

    def create(self, name: str, **forced: Any) -> Stage:
        if isinstance(self._tested, Stage) and name == self._tested.name:
            stage = type(self._tested)
            options = {field: getattr(self._tested, field) for field in stage.model_fields}
            return stage.model_construct(**options)
        return super().create(name, **forced)


def _check_probe(step: Step, loaded: Step, sample: Sample) -> None:
    def first_chunk(which: Step) -> Columns:
        return next(iter(which.stage.probe(replace(sample, step=which))))

    with _rule(step.stage, "row count"):
        chunk = first_chunk(step)
        for column in ("injected_energy", "injected_kind", "injected_source"):
            _require(column in chunk, f"its chunks lack `{column}`")
        _require(len(set(map(len, chunk.values()))) == 1, "its columns differ in length")
    with _rule(step.stage, "save and load"):
        _compare(first_chunk(loaded), chunk, "after loading; draw from `sample.rng` alone", 0.0)


def _check_processor(step: Step, loaded: Step, plan: Plan, sample: Sample, rtol: float) -> None:
    stage, count = step.stage, min(len(sample), _CHECKED_EVENTS)
    names = input_columns(plan.closure([step]))
    raw = take({name: sample.columns[name] for name in names}, slice(count))

    def given(events: Columns) -> dict[str, Any]:
        return compute(plan, step.inputs.values(), events)

    def run(which: Step, events: Columns) -> dict[str, Any]:
        chunk = dict(events)
        which.run(chunk)
        return {own: chunk[column] for own, column in which.outputs.items()}

    compare = functools.partial(_compare, rtol=rtol)
    chunk = given(raw)
    original = copy.deepcopy(chunk)
    with _rule(stage, "row count"):
        whole = copy.deepcopy(run(step, chunk))
    with _rule(stage, "inputs unchanged"):
        compare(chunk, original, "after the stage has run; work on a copy")
    with _rule(stage, "empty chunks"):
        compare(run(step, take(chunk, slice(0))), take(whole, slice(0)), "with no events")
    with _rule(stage, "chunk independence"):
        cuts = sorted({0, count, *(min(cut, count) for cut in (1, 3, 10, count // 2))})
        pieces = [run(step, take(chunk, slice(*span))) for span in itertools.pairwise(cuts)]
        compare(concatenate(pieces), whole, "when the events come in smaller chunks")
        order = np.arange(count)[::-1]
        compare(run(step, take(chunk, order)), take(whole, order), "with the events reversed")
    with _rule(stage, "save and load"):
        compare(run(loaded, chunk), whole, "after loading; `train` must return all that it learns")
    for what, bad in _bad_events(raw, [n for n in names if _is_measured(raw[n])]):
        # Upstream stages come first, so that a fault of theirs is not laid at this one's door.
        mixed, alone = given(concatenate([bad, raw])), given(bad)
        with _rule(stage, f"bad events ({what})"), np.errstate(all="ignore"):
            run(step, alone)
            compare(take(run(step, mixed), slice(1, None)), whole, "in the good events beside one")


def _is_measured(column: Any) -> bool:
    """Counters and flags cannot be corrupt, unlike waveforms and real numbers."""
    return column.ndim > 1 or np.asarray(column).dtype.kind == "f"


def _bad_events(events: Columns, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """One event of each kind that real files hold."""
    first = take(events, slice(1))
    for what, value in (("zero", 0), ("NaN", np.nan), ("infinite", np.inf)):
        yield what, first | {name: _filled(first[name], value) for name in names}
    jagged = [n for n in names if n == "waveform" or isinstance(first[n], ak.Array)]
    emptied = {n: ak.from_regular(first[n])[:, :0] for n in jagged if first[n].ndim > 1}
    yield "empty", first | emptied


def _filled(column: Any, value: float) -> Any:
    dtype = np.asarray(ak.ravel(column)).dtype
    if dtype.kind in "iu" and value != 0:
        value = np.iinfo(dtype).max if value > 0 else np.iinfo(dtype).min
    return np.full_like(column, value)


def _compare(found: Columns, wanted: Columns, what: str, rtol: float) -> None:
    for column, values in wanted.items():
        if difference := _difference(found[column], values, rtol):
            raise ContractError(f"`{column}` {difference} {what}")


def _difference(found: Any, wanted: Any, rtol: float) -> str:
    """In words; empty where there is none."""
    if isinstance(found, ak.Array) or isinstance(wanted, ak.Array):
        if found.ndim > 1 and len(found) and not ak.all(ak.num(found) == ak.num(wanted)):
            return "has lists of other lengths"
        found, wanted = ak.ravel(found), ak.ravel(wanted)
    found, wanted = np.asarray(found), np.asarray(wanted)
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return f"is {found.dtype}{list(found.shape)} and not {wanted.dtype}{list(wanted.shape)}"
    both_nan = (found != found) & (wanted != wanted)
    differs = (found != wanted) & ~both_nan
    if not differs.any():
        return ""
    finite = np.abs(wanted[np.isfinite(wanted)].astype(float))
    gap = np.max(np.abs(found[differs].astype(float) - wanted[differs].astype(float)))
    if rtol and gap <= rtol * np.max(finite, initial=0):
        return ""
    return f"differs in {differs.sum()} of {differs.size} values, by up to {gap:.3g},"


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ContractError(problem)


@contextmanager
def _rule(stage: Stage, rule: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        named = isinstance(error, ContractError | HepselError)
        cause = str(error) if named else f"{type(error).__name__}: {error}"
        cause = cause.removeprefix(f"{describe(stage)} ").partition(" Set HEPSEL_DEBUG")[0]
        raise ContractError(f"{rule}: {describe(stage)}: {cause.rstrip('.')}.") from error
