"""A trained analysis, and its folder on disk. Loading one never runs code from it."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .config import Config, strategy_name, validate
from .efficiency import Efficiency, measure_efficiency
from .errors import HepselError, concerning, unknown
from .files import digest, listed, plain, read_versioned, write_atomically
from .plan import Plan
from .registry import is_registered, stage_class, with_failures
from .sample import compute
from .stage import Artifact, Columns, Stage
from .step import Step, describe

MODEL_FORMAT = 1
_REMEDY = "Give the `model` folder that `hepsel analyse` wrote, or a whole copy of it."


def pack(prefix: str, artifact: Artifact) -> tuple[dict[str, Any], dict[str, bytes]]:
    """An artifact as a JSON record and the files that the record names."""
    record: dict[str, Any] = {"values": {}, "files": {}}
    files = {}
    for key, value in artifact.items():
        if not key.isidentifier():
            raise TypeError(f"the artifact key {key!r} is not a plain name")
        if isinstance(value, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            files[record["files"].setdefault(key, f"{prefix}.{key}.npy")] = buffer.getvalue()
        elif isinstance(value, bytes):
            files[record["files"].setdefault(key, f"{prefix}.{key}.bin")] = value
        else:
            record["values"][key] = json.loads(json.dumps(value, default=listed))
    return record, files


def unpack(record: Mapping[str, Any], files: Mapping[str, bytes]) -> Artifact:
    """The inverse of ``pack``."""
    return record["values"] | {
        key: np.load(io.BytesIO(files[name]), allow_pickle=False)
        if name.endswith(".npy")
        else files[name]
        for key, name in record["files"].items()
    }


@dataclass
class Model:
    """A configuration with what each of its steps learned."""

    config: Config
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By step: the stage's name, version and packed artifact."""
    injection: dict[str, Any] | None = None
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    labelled: dict[str, list[int]] = field(default_factory=dict, repr=False)
    """By input fingerprint: the entries whose user labels training could see."""

    @classmethod
    def load(cls, folder: Path | str) -> Model:
        """Open ``DIR/model``, or the model of the output folder ``DIR``."""
        folder = Path(folder)
        if (folder / "model" / "model.json").is_file():
            folder = folder / "model"
        index = read_versioned(folder / "model.json", MODEL_FORMAT, _REMEDY)
        stated = index.pop("hash", None)
        if stated != digest(index):
            raise HepselError(f"{folder / 'model.json'} is damaged or was edited. {_REMEDY}")
        files = {}
        for name, checksum in index["checksums"].items():
            path = folder / Path(name).name
            files[name] = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise HepselError(f"{path} is missing or damaged. {_REMEDY}")
        with concerning(str(folder)):
            config = validate(index["config"])
        return cls(config, index["steps"], index["injection"], files, index["labelled"])

    def _index(self) -> dict[str, Any]:
        return {
            "format": MODEL_FORMAT,
            "config": self.config.model_dump(mode="json"),
            "steps": self.records,
            "injection": self.injection,
            "labelled": self.labelled,
            "checksums": {n: hashlib.sha256(data).hexdigest() for n, data in self.files.items()},
        }

    @cached_property
    def hash(self) -> str:
        """Identifies the model by its content."""
        return digest(self._index())

    def save(self, folder: Path | str) -> None:
        """Write the model to a new folder."""
        with write_atomically(folder) as temporary:
            temporary.mkdir()
            for name, data in self.files.items():
                (temporary / Path(name).name).write_bytes(data)
            index = json.dumps(self._index() | {"hash": self.hash}, indent=1)
            (temporary / "model.json").write_text(index)

    def store(self, step: Step, artifact: Artifact) -> None:
        """Keep what a step learned, and give it to the stage as it would be after loading."""
        record, files = pack(step.key, artifact)
        stage = step.stage
        origin = {"stage": stage.name, "version": stage.version, "module": type(stage).__module__}
        self.records[step.key] = origin | record
        self.files.update(files)
        self._restore(step)

    def _restore(self, step: Step) -> None:
        record = self.records.get(step.key)
        if record is None:
            raise unknown("step of this model:", step.key, self.records)
        if record["version"] != step.stage.version:
            raise HepselError(
                f"{describe(step.stage)} is version {step.stage.version}, and the model was "
                f"trained with version {record['version']}. Install that one, or train again."
            )
        step.stage.learned.clear()
        step.stage.learned.update(unpack(record, self.files))

    @cached_property
    def plan(self) -> Plan:
        """Its steps come ready trained."""
        return Plan(self.config, self._restore, self._find_stage)

    def _find_stage(self, name: str) -> type[Stage]:
        """A stage that is not installed matters only once it is asked for."""
        modules = {record["stage"]: record["module"] for record in self.records.values()}
        if name in modules and not is_registered(name):
            missing = (
                f"`{n}` of {module}" for n, module in modules.items() if not is_registered(n)
            )
            raise with_failures(
                HepselError(
                    f"The model needs stages that are not installed: {', '.join(missing)}. "
                    "Install their package, or call `hepsel.register` on each class first."
                )
            )
        return stage_class(name)

    def chain(self, strategy: str) -> str:
        """A strategy as the configuration spells it, if the model has it."""
        chains = dict(zip(self.config.strategy_names, self.config.strategies, strict=True))
        if strategy_name(strategy) not in chains:
            raise unknown("strategy for this model:", strategy, chains)
        return chains[strategy_name(strategy)]

    def stage(self, which: str | type[Stage]) -> Any:
        """The trained stage of that name or class, or None if the model has none."""
        name = which if isinstance(which, str) else which.name
        if name not in self.records:
            return None
        if name in self.config.strategy_names:
            return self.plan.strategy(self.chain(name)).stage
        return (self.plan.steps.get(name) or self.plan.step(name)).stage

    def transform(self, columns: Columns, names: Iterable[str]) -> dict[str, Any]:
        """The named columns and ``status`` for events in memory."""
        return compute(self.plan, names, columns)

    def learned(self, key: str) -> dict[str, Any]:
        """One entry of the artifacts, such as ``summary``, for each step that has it."""
        values = {step: record["values"] for step, record in self.records.items()}
        return {step: plain(learned[key]) for step, learned in values.items() if key in learned}

    @cached_property
    def injected(self) -> dict[str, Any]:
        """The probe's events: ``injected_energy``, ``injected_kind``, ``injected_source``, the
        spectrum's column, ``status``, and each strategy's score and verdict. It also holds the
        probe's ``kinds``, ``edges`` and ``ceiling``, and is empty where there was no probe."""
        return unpack(self.injection, self.files) if self.injection else {}

    def efficiency(self, strategy: str) -> Efficiency | None:
        """A strategy's efficiency on the injected events, if it was measured."""
        events = self.injected
        passed = events.get(f"pass_{strategy_name(self.chain(strategy))}")
        if passed is None:
            return None
        return measure_efficiency(
            events["injected_energy"],
            events["injected_kind"] == 0,
            passed,
            np.array(events["edges"]),
            events["ceiling"],
            events["injected_source"],
        )
