"""The contracts that stages implement: transform, train, probe and summarise."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from hist import Hist

    from .result import Result
    from .sample import Sample

Columns = Mapping[str, Any]
"""Arrays by name, one row per event: NumPy where regular, awkward where jagged."""

Artifact = dict[str, Any]
"""What a stage learned. Values are NumPy arrays, bytes, or anything that JSON can hold."""

DENOISED_FROM = {"denoised": "pulse", "denoised_derivative": "derivative"}


def _names(declared: tuple[str, ...] | str) -> tuple[str, ...]:
    """``("pulse")`` without its comma means one column, not five."""
    return (declared,) if isinstance(declared, str) else declared


class Stage(BaseModel):
    """A named step. Its pydantic fields are its options; a string under a field documents it.

    Keep whatever is built from ``learned`` (a network session, filter weights) in a
    ``functools.cached_property``. Chunks are processed on several threads at once, so
    nothing else may change after training.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    name: ClassVar[str]
    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a stored artifact would give other results; older models are then refused."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Columns read. Those that no stage gives come from the input file."""
    uses: ClassVar[tuple[type[Stage], ...]] = ()
    """Stages whose training this one builds on; reach them with ``upstream``."""
    trains_on: ClassVar[tuple[str, ...]] = ()
    """Columns read in training alone. Applying the model does not compute them."""
    recalibrates: ClassVar[bool] = False
    """Whether ``apply --recalibrate`` trains this stage again."""

    @cached_property
    def learned(self) -> Artifact:
        """What ``train`` returned, as it is after being saved and loaded."""
        return {}

    @cached_property
    def peers(self) -> list[Stage]:
        """The trained stages that ``uses`` names."""
        return []

    @cached_property
    def alias(self) -> str:
        """What an analysis that is handed this object calls it."""
        return self.name

    def named(self, alias: str) -> Self:
        """A copy that goes by another name, so that one class can serve twice."""
        copy = self.model_copy()
        vars(copy)["alias"] = alias
        return copy

    def upstream[StageT: Stage](self, stage: type[StageT]) -> StageT:
        """The trained instance of a stage listed in ``uses``."""
        for peer in self.peers:
            if isinstance(peer, stage):
                return peer
        raise LookupError(f"`{self.name}` must list {stage.__name__} in `uses`")

    def inputs(self) -> tuple[str, ...]:
        """``needs``; override it where the columns depend on the options."""
        return _names(self.needs)

    def training_inputs(self) -> tuple[str, ...]:
        """``trains_on``; override it where the columns depend on the options."""
        return _names(self.trains_on)

    def train(self, sample: Sample) -> Artifact:
        """Learn from a bounded sample of the run.

        Two keys are special: ``summary`` (a dictionary) is copied to ``training.<name>`` in
        summary.json, and ``warnings`` (sentences) join the warnings that open the report.
        """
        return {}

    def check(self, events: Columns) -> None:
        """Raise ``ModelMismatch`` if a file's first events differ from those trained on.

        ``events`` has this stage's inputs and outputs and ``status``, for bad events too.
        It may have very few rows.
        """

    def check_spectrum(self, total: Hist) -> None:
        """Raise ``ModelMismatch`` if the spectrum of a file, or of them all, shows a change."""


class Processor(Stage):
    """Computes new columns from one chunk."""

    kind = "processor"
    gives: ClassVar[tuple[str, ...]] = ()
    """Columns made. Those with one number an event are written out, unless the name starts
    with an underscore. Any number of processors may give ``status``."""

    def outputs(self) -> tuple[str, ...]:
        """``gives``; override it where the columns depend on the options."""
        return _names(self.gives)

    def transform(self, chunk: Columns) -> Columns:
        """One row per event, whatever its status, that depends on that event alone."""
        raise NotImplementedError


class Denoiser(Processor):
    """Cleans the columns ``pulse`` and ``derivative``, each of shape (events, samples)."""

    kind = "denoiser"
    needs = ("pulse", "derivative")
    gives = ("denoised", "denoised_derivative")

    def denoise(self, pulses: np.ndarray) -> np.ndarray:
        """Pulses of the same shape, with less noise."""
        raise NotImplementedError

    def transform(self, chunk: Columns) -> Columns:
        return {clean: self.denoise(chunk[noisy]) for clean, noisy in DENOISED_FROM.items()}


class Classifier(Processor):
    """Ends a strategy with a score, higher for signal, and a cut on it."""

    kind = "classifier"
    gives = ("score", "pass")

    def score(self, chunk: Columns) -> np.ndarray:
        """One number an event."""
        raise NotImplementedError

    def cut(self, chunk: Columns) -> float | np.ndarray:
        """The lowest score that passes: one number, or one an event."""
        return 0.5

    def transform(self, chunk: Columns) -> Columns:
        score = np.asarray(self.score(chunk))
        return {"score": score, "pass": score >= self.cut(chunk)}


class Probe(Stage):
    """Makes events of known class and energy, on which every strategy's efficiency is measured."""

    kind = "probe"
    kinds: ClassVar[tuple[str, ...]] = ()
    """Names of the injected classes. The first is the signal."""

    threshold_ceiling: float = 100.0
    """The energy up to which a selection must hold its efficiency to have a threshold."""

    def edges(self) -> np.ndarray:
        """Energy bin edges of the efficiency curve."""
        raise NotImplementedError

    def probe(self, sample: Sample) -> Iterator[Columns]:
        """Chunks built from ``sample.held_apart`` events.

        Each has the input columns that the strategies need, and ``injected_energy``,
        ``injected_kind`` (an index into ``kinds``) and ``injected_source`` (which real event
        it was made from: copies of one event are not independent in the uncertainty).
        """
        raise NotImplementedError


class Fitter(Stage):
    """Turns merged histograms into a plain record."""

    kind = "fitter"
    slow: ClassVar[bool] = False
    """Whether ``apply`` and ``watch`` leave this fit to ``hepsel report``."""

    def fit(self, spectrum: Hist) -> dict[str, Any]:
        """Fit one spectrum. Raise ``HepselError`` to say that the fit failed, and why."""
        raise NotImplementedError

    def summarise(self, result: Result) -> dict[str, Any]:
        """Entries to merge into summary.json; ``warnings`` are appended to those already there."""
        return {"fits": {self.alias: self.fit(result.accepted())}}


class Merit(Stage):
    """A figure by which ``compare`` ranks strategies."""

    kind = "merit"

    def evaluate(self, result: Result, strategy: str) -> dict[str, Any]:
        """A record with ``value``, ``label`` (with the unit) and ``lower_is_better``."""
        raise NotImplementedError
