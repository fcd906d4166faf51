"""Trains each step of a plan in order, then measures the strategies on injected events."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import concatenate
from .catalogue import Input, unless_skipped
from .config import Config
from .console import log, progress
from .drawing import draw_sample
from .errors import HepselError, concerning
from .histograms import histogram_columns
from .model import Model, pack
from .parallel import on_threads
from .plan import Plan, input_columns
from .quality import Gate
from .sample import Sample, compute
from .stage import Fitter, Probe, Stage
from .status import Status
from .step import Step, blaming, run_steps

_PER_RUN = ("files", "model", "recalibrate", "labels", "skip_bad", "allow_mismatch")


def wanted_columns(plan: Plan, config: Config) -> list[str]:
    """The columns that the outputs of ``config`` are made of."""
    scores = [plan.strategy(chain).outputs["score"] for chain in config.strategies]
    fitted = [column for step in plan.of_kind(Fitter) for column in step.inputs.values()]
    return list(dict.fromkeys([*config.columns, *histogram_columns(config), *fitted, *scores]))


def training_steps(plan: Plan) -> list[Step]:
    """Every step of the analysis, in order. This checks the whole plan."""
    config = plan.config
    others = plan.of_kind(Fitter) + (plan.of_kind(Probe)[-1:] if config.strategies else [])
    steps = plan.closure([*plan.steps_for(wanted_columns(plan, config)), *others], training=True)
    plan.check_options()
    return steps


def resolved(config: Config, steps: Sequence[Step]) -> Config:
    """``config`` with only the stages that run, and with each of their options spelt out."""
    options: dict[str, Any] = {}
    for step in sorted(steps, key=lambda step: step.key != step.name):
        alias = {} if step.name == step.stage.name else {"stage": step.stage.name}
        forced = {"use_denoised"} if step.key != step.name else set()
        options.setdefault(step.name, alias | step.stage.model_dump(mode="json", exclude=forced))
    # A stage that only chains name must not become the usual provider of its columns.
    stages = [name for name in config.stages if name in options]
    return config.model_copy(update={"stages": stages, "options": options})


def train(plan: Plan, inputs: Sequence[Input], threads: int) -> Model:
    """A model of the run."""
    steps = training_steps(plan)
    config = resolved(plan.config, steps)
    defaults = {name: Config.model_fields[name].default for name in _PER_RUN}
    quality = config.quality.model_copy(update={"good_times": None})
    model = Model(config.model_copy(update=defaults | {"quality": quality}))
    sample, model.labelled = _sample(plan, plan.config, steps, inputs, threads)
    with concerning(_subject(inputs)):
        sample = train_steps(model, steps, sample, lambda step: True)
        for step in steps:
            if isinstance(step.stage, Probe):
                _inject(model, replace(sample, step=step), step.stage)
    return model


def recalibrate(model: Model, config: Config, inputs: Sequence[Input], threads: int) -> Model:
    """A copy of the model whose calibrating stages have learned from ``inputs``."""
    fresh = replace(model, records=dict(model.records), files=dict(model.files))
    plan = fresh.plan
    needed = plan.steps_for(wanted_columns(plan, config))
    calibrating = [step for step in needed if step.stage.recalibrates]
    if not calibrating:
        raise HepselError("This model has no stage that calibrates. Leave out --recalibrate.")
    steps = plan.closure([*plan.steps_for([]), *calibrating], training=True)
    sample, _ = _sample(plan, config, steps, inputs, threads)
    with concerning(_subject(inputs)):
        train_steps(fresh, steps, sample, lambda step: step in calibrating)
    return fresh


def _subject(inputs: Sequence[Input]) -> str:
    others = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
    return inputs[0].location + others


def _sample(
    plan: Plan, config: Config, steps: Sequence[Step], inputs: Sequence[Input], threads: int
) -> tuple[Sample, dict[str, list[int]]]:
    names = [*input_columns(steps, training=True)]
    sample, labelled, whole = draw_sample(inputs, config, names)

    def whole_run(column: str) -> Iterator[np.ndarray]:
        needed = plan.steps_for([column])
        branches = [*input_columns(needed)] + ([] if plan.provider(column)[0] else [column])
        for item in progress(inputs, f"Histogramming {column}"):
            with unless_skipped(config, []), item.open(config.input) as source:
                gate = Gate(source, config.quality)

                def work(span: tuple[int, int], gate: Gate = gate) -> np.ndarray:
                    chunk = run_steps(needed, gate.read(branches, *span))
                    return chunk[column][chunk["status"] == 0]

                yield from on_threads(work, itertools.pairwise(source.boundaries()), threads)

    sample = replace(sample, plan=plan, threads=threads, whole_run=None if whole else whole_run)
    return sample, labelled


def train_steps(
    model: Model, steps: Sequence[Step], sample: Sample, chosen: Callable[[Step], bool]
) -> Sample:
    """Train the ``chosen`` steps in order, and return the events that are still good."""
    dropped: Counter[str] = Counter()
    for step in progress(steps, "Training"):
        learns = type(step.stage).train is not Stage.train
        if learns and len(sample) == 0:
            causes = ", ".join(f"{count} {name}" for name, count in dropped.items())
            raise HepselError(
                f"No good event is left to learn from ({causes or 'the quality cuts took all'}). "
                "Check the pulses with `hepsel inspect`, and the cuts."
            )
        if chosen(step):
            started_s = time.perf_counter()
            with blaming(step.stage):
                model.store(step, step.stage.train(replace(sample, step=step)) or {})
            if learns:
                log.info("Trained %s in %.1f s", step.key, time.perf_counter() - started_s)
        if "status" in step.outputs and len(sample):
            made = run_steps([step], {column: sample[column] for column in step.inputs.values()})
            status = made.pop("status")
            dropped.update(Status.label(code) for code in status[status != 0])
            sample = replace(sample, columns=sample.columns | made)
            sample = sample.subset(status == 0) if status.any() else sample
    return sample


def _inject(model: Model, sample: Sample, probe: Probe) -> None:
    plan, config = sample.plan, model.config
    assert plan is not None
    truth = ["injected_energy", "injected_kind", "injected_source"]
    chunks = []
    with blaming(probe):
        for chunk in progress(probe.probe(sample), "Measuring efficiency"):
            # A strategy that reads a branch which the probe cannot make up has no efficiency.
            names = [
                column
                for strategy in config.strategy_names
                for column in (f"score_{strategy}", f"pass_{strategy}")
                if set(input_columns(plan.steps_for([column], given=chunk))) <= set(chunk)
            ]
            names += [config.spectrum.column] if config.spectrum else []
            chunks.append(compute(plan, [*truth, *names], chunk, sample.threads))
        if chunks:
            about = {
                "kinds": list(probe.kinds),
                "edges": np.asarray(probe.edges(), float).tolist(),
                "ceiling": probe.threshold_ceiling,
            }
            model.injection, files = pack("_injected", concatenate(chunks) | about)
            model.files.update(files)
