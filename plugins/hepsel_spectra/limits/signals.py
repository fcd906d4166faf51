"""The contract of a signal model, and the two models that hold no theory: a line and a table."""

import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

import hepsel

from .curves import Curve, read_curve
from .options import kev

AVOGADRO_PER_MOL = 6.02214076e23  # exact in the SI
GERMANIUM_KG_PER_MOL = 0.072630  # IUPAC's standard atomic weight
SECONDS_PER_DAY = 86400.0


class SignalModel(hepsel.Stage):
    """Photons whose rate is proportional to one number, the strength.

    Subclasses give ``symbol``, ``unit`` and ``rate``.
    """

    kind = "signal"
    symbol: ClassVar[str]
    """What the limit is on."""
    unit: ClassVar[str] = ""
    bound: ClassVar[str] = "upper"
    """ "lower" where ``parameter`` falls as the strength grows."""

    def rate(self, energy_kev: np.ndarray) -> np.ndarray:
        """Photons per kg, day and keV at strength 1, before any efficiency."""
        raise NotImplementedError

    def emit(self, edges_kev: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energies, and the photons per kg and day at each, between these narrow edges."""
        centres = (edges_kev[1:] + edges_kev[:-1]) / 2
        return centres, self.rate(centres) * np.diff(edges_kev)

    def line_kev(self) -> float | None:
        """The energy of a line; None for a continuum."""
        return None

    def check_range(self, low_kev: float, high_kev: float) -> None:
        """Raise ``HepselError`` if the model does not hold over this range."""

    def parameter(self, strength: float) -> float:
        """The published quantity, in ``unit``."""
        return strength

    def derived(self, strength: float) -> dict[str, float]:
        """Other forms of the limit, by names that carry their units."""
        return {}

    def assumptions(self) -> list[str]:
        """Sentences that the result must state."""
        return []

    def key(self) -> str:
        """A later limit with the same key replaces this one."""
        return self.name


class Germanium(SignalModel):
    """A signal that the detector's own atoms emit."""

    atoms_per_kg: float = Field(AVOGADRO_PER_MOL / GERMANIUM_KG_PER_MOL, gt=1e23, lt=1e27)
    """Germanium at natural abundance, unless changed."""


class Line(Germanium):
    """A line, such as a Pauli-forbidden transition. The limit is on its rate."""

    name = "line"
    symbol = "rate"
    unit = "1/(kg day)"

    energy: Annotated[float | None, BeforeValidator(kev)] = None
    """The line's energy in keV."""
    normalisation: float | None = Field(None, gt=0, lt=math.inf)
    """Transitions per kg and day if β²/2 were 1. With it the limit is also given as β²/2."""

    def line_kev(self) -> float:
        if self.energy is None:
            raise hepsel.HepselError(
                "A line needs an energy. Give --energy 10.6, or --scan 12:40, in keV."
            )
        return self.energy

    def emit(self, edges_kev: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.line_kev()]), np.ones(1)

    def derived(self, strength: float) -> dict[str, float]:
        forms = {"atom_lifetime_s": self.atoms_per_kg * SECONDS_PER_DAY / strength}
        if self.normalisation:
            forms["beta2_over_2"] = strength / self.normalisation
        return forms

    def assumptions(self) -> list[str]:
        sentences = [
            "The signal is a line with no width of its own. The lifetime is a lower limit, "
            f"for {self.atoms_per_kg:.5g} atoms a kilogram."
        ]
        if self.normalisation:
            sentences.append(f"β²/2 = 1 would give {self.normalisation:g} transitions a kg day.")
        return sentences

    def key(self) -> str:
        return f"line_{self.line_kev():g}keV"


class Shape(SignalModel):
    """Your own spectrum, from a table. The limit is on the factor that multiplies it."""

    name = "shape"
    symbol = "signal strength"

    shape: Path | None = None
    """A table of `energy_keV` and `rate`, in photons per kg, day and keV."""

    @cached_property
    def curve(self) -> Curve:
        if self.shape is None:
            raise hepsel.HepselError("The signal `shape` needs a table. Give --shape FILE.")
        return read_curve(self.shape, "signal shape", ("rate", "value", "signal"))

    def rate(self, energy_kev: np.ndarray) -> np.ndarray:
        return np.interp(energy_kev, self.curve.energy_kev, self.curve.value, left=0, right=0)

    def emit(self, edges_kev: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The table's own points join the grid, so that no narrow feature falls between edges.
        points = self.curve.energy_kev.clip(edges_kev[0], edges_kev[-1])
        return super().emit(np.union1d(edges_kev, points))

    def assumptions(self) -> list[str]:
        return [
            f"Strength 1 is the rate in {self.curve.source}, in photons per kg, day and keV, "
            "joined by straight lines and zero outside the table."
        ]

    def key(self) -> str:
        return f"shape_{self.shape.stem}" if self.shape else self.name


def create_signal(name: str, options: dict[str, Any]) -> SignalModel:
    """The registered signal model of that name."""
    try:
        signal = hepsel.create_stage(name, options)
    except hepsel.HepselError:
        if name in _signal_names():
            raise
        signal = None
    if not isinstance(signal, SignalModel):
        raise hepsel.unknown("signal", name, _signal_names())
    return signal


def _signal_names() -> list[str]:
    return [stage.name for stage in hepsel.plugins() if stage.kind == SignalModel.kind]
