"""Works out which stages a set of columns needs, and in what order."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from .config import Config, strategy_name
from .errors import HepselError, unknown
from .registry import create_stage, stage_class
from .stage import Classifier, Denoiser, Processor, Stage
from .step import Step


def _gives(stage: Stage) -> tuple[str, ...]:
    return stage.outputs() if isinstance(stage, Processor) else ()


class Plan:
    """The steps of a configuration, each made when it is first asked for.

    A chain such as ``savgol+bdt`` puts other providers in place of the usual ones. Stages
    downstream of those become steps of their own, with a suffix on their columns; all others
    are shared between the strategies.
    """

    def __init__(
        self,
        config: Config,
        on_step: Callable[[Step], None] | None = None,
        find_stage: Callable[[str], type[Stage]] = stage_class,
    ) -> None:
        self.config = config
        self._find_stage = find_stage
        self.steps: dict[str, Step] = {}
        """Every step comes after those that it depends on."""
        self._on_step = on_step
        self._resolving: list[str] = []
        self._resolved: dict[tuple[str, tuple[str, ...]], Step] = {}
        self._listed = {name: self.create(name) for name in config.stages}
        # A later stage replaces an earlier one, so that a user's can replace a recipe's.
        self._providers = {
            column: name
            for name, stage in self._listed.items()
            for column in _gives(stage)
            if column not in ("status", "score", "pass")
        }
        self._gatekeepers = [
            self.step(name) for name, stage in self._listed.items() if "status" in _gives(stage)
        ]

    def _table(self, name: str) -> dict[str, Any]:
        table = self.config.options.get(name)
        return dict(table) if isinstance(table, Mapping) else {}

    def _class(self, name: str) -> type[Stage]:
        return self._find_stage(self._table(name).get("stage", name))

    def create(self, name: str, **forced: Any) -> Stage:
        """An untrained stage with the options that the configuration gives it."""
        if not (name.isidentifier() and name.isascii()):
            raise HepselError(f"`{name}` cannot name a stage. Use letters, digits and `_`.")
        stage, own = self._class(name), self._table(name)
        own.pop("stage", None)
        offered = {**self.config.options, **forced}
        shared = {
            key: value
            for key, value in offered.items()
            if key in stage.model_fields and not isinstance(value, Mapping)
        }
        return create_stage(stage.name, {**shared, **own}).named(name)

    def of_kind(self, kind: type[Stage]) -> list[Step]:
        """The steps of the listed stages of one kind."""
        return [self.step(name) for name, stage in self._listed.items() if isinstance(stage, kind)]

    def strategy(self, chain: str) -> Step:
        """The classifier's step at the end of ``chain``."""
        *others, last = (part.strip() for part in chain.split("+"))
        if not issubclass(self._class(last), Classifier):
            raise HepselError(
                f"The strategy `{chain}` must end in a classifier, and `{last}` is a "
                f"{self._class(last).kind}. `hepsel plugins` lists them."
            )
        step = self.step(last, tuple(others), key=strategy_name(chain))
        upstream = {other.name for other in self.closure([step], training=True)}
        for other in others:
            if other not in upstream:
                raise HepselError(f"In `{chain}`, `{last}` reads nothing that `{other}` gives.")
        return step

    def provider(self, column: str, chain: tuple[str, ...] = ()) -> tuple[Step | None, str]:
        """The step that gives ``column`` (None for an input), and the column's name in a chunk."""
        name = self._providers.get(column)
        name = next((other for other in chain if column in _gives(self.create(other))), name)
        if name and column != "status":
            step = self.step(name, chain)
            return step, step.outputs[column]
        prefix, _, strategy = column.partition("_")
        if prefix in ("score", "pass"):
            chains = dict(zip(self.config.strategy_names, self.config.strategies, strict=True))
            if "+" in chains.get(strategy, ""):
                return self.strategy(chains[strategy]), column
            if strategy in chains or isinstance(self._listed.get(strategy), Classifier):
                step = self.step(strategy, chain)
                return step, step.outputs[prefix]
        return next((s for s in self.steps.values() if column in s.gives), None), column

    def step(self, name: str, chain: tuple[str, ...] = (), key: str | None = None) -> Step:
        """The step of the stage ``name``, where the stages in ``chain`` replace the usual ones."""
        if (key or name, chain) in self._resolved:
            return self._resolved[key or name, chain]
        if name in self._resolving:
            circle = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            raise HepselError(f"These stages need each other's columns: {circle}.")
        self._resolving.append(name)
        try:
            step = self._build(name, chain, key)
        finally:
            self._resolving.pop()
        if step.key not in self.steps:
            if self._on_step:
                self._on_step(step)
            self.steps[step.key] = step
        elif self.steps[step.key].name != name:
            raise HepselError(f"Two steps would be named `{step.key}`. Rename one of them.")
        self._resolved[key or name, chain] = self.steps[step.key]
        return self.steps[step.key]

    def _build(self, name: str, chain: tuple[str, ...], key: str | None) -> Step:
        denoised = key is not None and any(issubclass(self._class(o), Denoiser) for o in chain)
        stage = self.create(name, **({"use_denoised": True} if denoised else {}))
        others = tuple(other for other in chain if other != name)
        read = {column: self.provider(column, others) for column in stage.inputs()}
        taught = {column: self.provider(column, others) for column in stage.training_inputs()}
        peers = [self.step(self._instance_of(used, others), others) for used in stage.uses]
        parents = [step for step, _ in (*read.values(), *taught.values()) if step] + peers

        replaces = name in chain and any(self._providers.get(c) != name for c in _gives(stage))
        inherited = {other for parent in parents for other in parent.variant}
        variant = tuple(o for o in chain if o in inherited or (replaces and o == name))
        key = key or "_".join([*(other for other in variant if other != name), name])
        outputs = {column: "_".join([column, *variant]) for column in _gives(stage)}
        if isinstance(stage, Classifier):
            outputs |= {"score": f"score_{key}", "pass": f"pass_{key}"}
        stage.peers.extend(peer.stage for peer in peers)
        return Step(
            key=key,
            name=name,
            stage=stage,
            variant=variant,
            inputs={column: source for column, (_, source) in read.items()},
            training_inputs={column: source for column, (_, source) in taught.items()},
            outputs=outputs,
            parents=parents,
        )

    def _instance_of(self, used: type[Stage], chain: tuple[str, ...]) -> str:
        names = (*chain, *reversed(self._listed))
        return next((name for name in names if issubclass(self._class(name), used)), used.name)

    def closure(
        self, targets: Iterable[Step], training: bool = False, given: Collection[str] = ()
    ) -> list[Step]:
        """``targets`` and the steps that they need, in order. ``given`` columns need no step."""
        makers = {column: step for step in self.steps.values() for column in step.gives}
        needed, pending = set(), list(targets)
        while pending:
            step = pending.pop()
            if step.key not in needed:
                needed.add(step.key)
                wanted = (column for column in step.inputs.values() if column not in given)
                pending += step.parents if training else [makers[c] for c in wanted if c in makers]
        return [step for key, step in self.steps.items() if key in needed]

    def steps_for(self, columns: Iterable[str], given: Collection[str] | None = None) -> list[Step]:
        """The steps that give ``columns`` and ``status``, from an input or from ``given``."""
        providers = (self.provider(column)[0] for column in columns if column not in (given or ()))
        gatekeepers = [
            step
            for step in self._gatekeepers
            if given is None or set(input_columns(self.closure([step], given=given))) <= set(given)
        ]
        return self.closure([*gatekeepers, *filter(None, providers)], given=given or ())

    def check_options(self) -> None:
        """Refuse options that no stage would read, since they are probably misspelt."""
        stages = [*self._listed.values(), *(step.stage for step in self.steps.values())]
        fields = {field for stage in stages for field in type(stage).model_fields}
        for key, value in self.config.options.items():
            if isinstance(value, Mapping):
                self.create(key)
            elif key not in fields:
                raise unknown("option", key, fields)


def input_columns(steps: Iterable[Step], training: bool = False) -> dict[str, str]:
    """The columns that ``steps`` take from the input, each with a stage that needs it."""
    made, needed = {"status"}, {}
    for step in steps:
        for column in (step.inputs | step.training_inputs if training else step.inputs).values():
            if column not in made:
                needed[column] = step.name
        made.update(step.gives)
    return needed
