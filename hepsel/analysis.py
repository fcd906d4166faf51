"""``analyse`` and ``apply``: from files and settings to an output folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from .catalogue import Input, Skipped, catalogue, printable, require_some
from .config import Config, anchor, overlay, read_settings, resolve, validate
from .dispatch import Execution, process_all
from .errors import HepselError, unknown
from .files import RESULT_PARTS, claim_folder, digest
from .inputs import InputOptions, expand_inputs
from .job import Job, needed_inputs
from .model import Model
from .monitor import Monitor
from .plan import Plan
from .receipts import read_tallies, sum_receipts
from .registry import register
from .resources import cap_thread_pools
from .result import Result
from .stage import Stage
from .summary import finish, store_model
from .training import recalibrate, resolved, train, training_steps

_NOT_IN_IDENTITY = {"files", "model", "skip_bad", "labels"}
_SET_PER_RUN = {
    *("files", "model", "recalibrate", "strategies", "default_strategy", "columns", "weight"),
    *("copy_branches", "skim", "prescale", "blind", "skip_bad", "allow_mismatch", "labels"),
    *("input", "quality", "spectrum", "histograms", "sample_events", "format"),
}


def analyse(
    files: Any = None,
    output: Path | str = "out",
    *,
    config: Config | Mapping[str, Any] | Path | str | None = None,
    period: str | None = None,
    lines: str | Sequence[float] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk_events: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Result:
    """Learn from ``files``, select their events, fit the spectra and write the report.

    ``files`` are paths, globs, URLs or an array of waveforms. ``settings`` are fields of
    ``Config``, and win over ``config``, which wins over the recipe. ``strategies`` and
    ``stages`` may hold stage objects beside names, and a strategy may be a tuple of stages.
    """
    origin = str(config) if isinstance(config, str | Path) else "the configuration"
    if isinstance(config, str | Path):
        config = read_settings(config)
    base = config.model_dump(exclude_unset=True) if isinstance(config, Config) else config or {}
    merged = overlay(overlay({}, _named(base)), {"options": {"period": period, "lines": lines}})
    merged = overlay(merged, _named(settings))
    how = Execution(workers, scheduler, chunk_events)
    items = expand_inputs(merged.get("files", []) if files is None else files)
    if merged.get("model"):
        return _apply(merged["model"], items, Path(output), merged, how, overwrite)

    plan = Plan(resolve(merged | {"files": _locations(items)}, origin))
    steps = training_steps(plan)
    if not (steps or plan.config.spectrum or plan.config.histograms):
        raise HepselError(f"{origin} asks for nothing. Give it strategies or histograms.")
    inputs, skipped = catalogue(items, plan.config, needed_inputs(plan, plan.config, steps, True))
    run = resolved(plan.config, steps)
    identity = [_identity(run), _fingerprints(inputs), _label_identity(run, inputs)]

    def trained(folder: Path) -> Model:
        return _stored_model(folder) or train(plan, inputs, how.threads)

    return _run(run, identity, trained, inputs, skipped, Path(output), how, overwrite)


def apply(
    model: Model | Path | str,
    files: Any,
    output: Path | str,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk_events: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Result:
    """Select the events of ``files`` with a trained model, by default with its default strategy.

    ``settings`` are the fields of ``Config`` that do not change what was learned.
    """
    how = Execution(workers, scheduler, chunk_events)
    return _apply(model, expand_inputs(files), Path(output), settings, how, overwrite)


def applying(model: Model | Path | str, settings: Mapping[str, Any]) -> Job:
    """The job of running a trained model with ``settings`` on top of its own."""
    origin = "(in memory)" if isinstance(model, Model) else str(Path(model).absolute())
    model = model if isinstance(model, Model) else Model.load(model)
    base = model.config.model_dump()
    given = overlay({}, _named(settings))
    if given.get("input"):
        base["input"] = {}  # The model's tree and branch belong to another layout.
    base["strategies"] = [model.chain(name) for name in filter(None, [base["default_strategy"]])]
    config = validate(overlay(base, given | {"model": origin, "labels": None}))
    config.strategies = [model.chain(strategy) for strategy in config.strategies]
    fixed = [name for name in Config.model_fields if name not in {*_SET_PER_RUN, "options"}]
    changed = [name for name in fixed if getattr(config, name) != getattr(model.config, name)]
    if config.options != model.config.options:
        plan = Plan(model.config.model_copy(update={"options": config.options}))
        training_steps(plan)
        changed += [n for n in model.config.options if plan.create(n) != model.plan.create(n)]
    if changed:
        raise HepselError(
            f"The model {origin} was trained with other settings for `{changed[0]}`. "
            "Leave them out, or train a new model with `hepsel analyse`."
        )
    wanted = given.get("default_strategy")
    if wanted and model.chain(wanted) not in config.strategies:
        raise unknown("default strategy", wanted, config.strategy_names)
    config.options = model.config.options
    return Job(model, config)


def applied_identity(job: Job) -> list[Any]:
    """What must agree for two applications of a model to share a folder or be added up."""
    return [job.model.hash, _identity(job.config)]


def _apply(
    model: Any, items: list[Any], output: Path, settings: Any, how: Execution, overwrite: bool
) -> Result:
    job = applying(model, {**settings, "files": _locations(items)})
    inputs, skipped = _catalogue_for(job, items, inherited=not overlay({}, settings).get("input"))
    identity = applied_identity(job) + (_fingerprints(inputs) if job.config.recalibrate else [])

    def trained(folder: Path) -> Model:
        if not job.config.recalibrate:
            return job.model
        return _stored_model(folder) or recalibrate(job.model, job.config, inputs, how.threads)

    return _run(job.config, identity, trained, inputs, skipped, output, how, overwrite)


def _catalogue_for(
    job: Job, items: list[Any], inherited: bool
) -> tuple[list[Input], list[Skipped]]:
    """The model's tree, branch and channel are dropped where the files leave no such choice."""
    try:
        return catalogue(items, job.config, job.inputs)
    except HepselError:
        if job.config.input == InputOptions() or not inherited:
            raise
        job.config.input = InputOptions()
        with suppress(HepselError):
            inputs, skipped = catalogue(items, job.config, job.inputs)
            if not any(item.channel for item in inputs):
                return inputs, skipped
        raise


def _run(
    config: Config,
    identity: Any,
    trained: Callable[[Path], Model],
    inputs: Sequence[Input],
    skipped: list[Skipped],
    output: Path,
    how: Execution,
    overwrite: bool,
) -> Result:
    refuse_inputs_inside(output, [item.location for item in inputs])
    cap_thread_pools()
    with claim_folder(output, identity, overwrite) as folder, threadpool_limits(how.threads):
        finished = read_tallies(folder)
        for fingerprint in finished.keys() - set(_fingerprints(inputs)):
            raise HepselError(
                f"{output} holds the result of {finished[fingerprint].location}, which is not "
                "among these inputs, or has changed. Choose another folder, or add --overwrite."
            )
        job = Job(trained(folder), config)
        store_model(job, folder)
        tallies, bad = process_all(job, inputs, folder, finished, how)
        require_some(tallies, bad)
        if not _is_complete(folder, tallies, skipped + bad):
            histograms = sum_receipts(folder, tallies, config)
            monitor = Monitor(job, f"The {len(tallies)} inputs together")
            if len(tallies) > 1:
                monitor.check_spectrum(histograms)
            command = "apply" if config.model else "analyse"
            finish(job, folder, command, tallies, skipped + bad, histograms, monitor.warnings)
    return Result(output)


def refuse_inputs_inside(output: Path, locations: Sequence[str]) -> None:
    """Inputs are never modified, so none may lie where the result goes."""
    parts = [output.resolve() / part for part in RESULT_PARTS]
    for location in locations:
        path = Path(location).resolve()
        if path.is_relative_to(output.resolve()) and any(map(path.is_relative_to, parts)):
            raise HepselError(f"{location} lies where the result goes. Choose another folder.")


def _is_complete(folder: Path, tallies: Any, skipped: Any) -> bool:
    """Whether the folder holds this very result, to which limits may have been added since."""
    if not all(
        (folder / name).is_file() for name in ("summary.json", "spectra.root", "report.html")
    ):
        return False
    summary = Result(folder).summary
    return digest([summary["inputs"], summary["skipped"]]) == digest([tallies, skipped])


def _stored_model(folder: Path) -> Model | None:
    return Model.load(folder / "model") if (folder / "model").is_dir() else None


def _identity(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_NOT_IN_IDENTITY)


def _fingerprints(inputs: Sequence[Input]) -> list[str]:
    return sorted(item.fingerprint for item in inputs)


def _label_identity(config: Config, inputs: Sequence[Input]) -> Any:
    if config.labels is None:
        return None
    from .labels import read_labels

    named = [(item.location, item.fingerprint) for item in inputs]
    return sorted(digest(labels) for labels in read_labels(config.labels, named))


def _locations(items: Sequence[Any]) -> list[str]:
    return [printable(item) for item in items if isinstance(item, str)]


def _named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """``settings`` with stage objects registered, and replaced by their names and options."""
    options: dict[str, Any] = {}

    def name(item: Any) -> str:
        if isinstance(item, tuple | list):
            return "+".join(map(name, item))
        if isinstance(item, type) and issubclass(item, Stage):
            return register(item).name
        if isinstance(item, Stage):
            stage = register(type(item)).name
            given = item.model_dump(mode="json", exclude_unset=True)
            given |= {} if item.alias == stage else {"stage": stage}
            if options.setdefault(item.alias, given) != given:
                raise HepselError(
                    f"Two different stages are named `{item.alias}`. Rename one with `.named()`."
                )
            return item.alias
        return item

    named = dict(settings)
    for key in ("stages", "strategies"):
        if isinstance(named.get(key), list | tuple):
            named[key] = [name(item) for item in named[key]]
    return anchor(overlay({"options": options}, named) if options else named, Path.cwd())
