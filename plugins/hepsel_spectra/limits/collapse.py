"""Spontaneous radiation in the collapse models. Both spectra fall as A/E."""

from functools import cached_property
from math import pi
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from .curves import Curve, read_curve
from .options import metres
from .signals import SECONDS_PER_DAY, Germanium

QUASI_FREE_ELECTRONS = 30.0
"""Germanium's electrons outside the K shell."""


class Collapse(Germanium):
    """A rate per atom, second and unit energy of ``coefficient`` × strength × A / E."""

    amplification: float | Path = QUASI_FREE_ELECTRONS
    """A: 30 for quasi-free electrons, 1024 for the nucleus, 1054 for both, or a table of A(E)."""

    @cached_property
    def factor(self) -> Curve:
        return read_curve(self.amplification, "amplification A", ("A", "amplification", "A(E)"))

    def coefficient(self) -> float:
        raise NotImplementedError

    def rate(self, energy_kev: np.ndarray) -> np.ndarray:
        per_atom_s = self.coefficient() * self.factor(energy_kev) / energy_kev
        return per_atom_s * self.atoms_per_kg * SECONDS_PER_DAY

    def check_range(self, low_kev: float, high_kev: float) -> None:
        self.factor.require(low_kev, high_kev)

    def assumptions(self) -> list[str]:
        if len(self.factor.value) > 1:
            factor = f"A(E) comes from {self.factor.source}."
        else:
            factor = (
                f"A = {self.factor.source} at every energy. Below 100 keV the emission of protons "
                "and electrons partly cancels; give a table of A(E) to include that."
            )
        return [factor, f"Only the active mass emits, with {self.atoms_per_kg:.5g} atoms a kg."]


class CSL(Collapse):
    """Continuous spontaneous localisation: an upper limit on the collapse rate λ."""

    name = "csl"
    symbol = "λ"
    unit = "1/s"

    r_c: Annotated[float, BeforeValidator(metres)] = Field(1e-7, ge=1e-15, le=1)
    """The correlation length in metres."""

    def coefficient(self) -> float:
        from scipy.constants import c, e, epsilon_0, hbar, m_p

        return hbar * e**2 / (4 * pi**2 * epsilon_0 * c**3 * m_p**2 * self.r_c**2)

    def derived(self, strength: float) -> dict[str, float]:
        return {"lambda_over_rc2_per_s_m2": strength / self.r_c**2}

    def assumptions(self) -> list[str]:
        model = f"Mass-proportional CSL with white noise, at r_C = {self.r_c:g} m."
        return [model, *super().assumptions()]


class DiosiPenrose(Collapse):
    """Gravity-related collapse: a lower limit on the size R0 of a particle's mass density."""

    name = "dp"
    symbol = "R0"
    unit = "m"
    bound = "lower"

    convention: Literal["diosi", "penrose"] = "diosi"
    """Penrose's rate is 8π times Diósi's, so Diósi's gives the weaker limit."""

    def coefficient(self) -> float:
        from scipy.constants import G, c, e, epsilon_0

        diosi = G * e**2 / (12 * pi**2.5 * epsilon_0 * c**3)
        return diosi * (8 * pi if self.convention == "penrose" else 1)

    def parameter(self, strength: float) -> float:
        return strength ** (-1 / 3)

    def assumptions(self) -> list[str]:
        convention = "Penrose's" if self.convention == "penrose" else "Diósi's"
        model = f"The Diósi-Penrose model in {convention} convention (Penrose's rate is 8π larger)."
        return [model, *super().assumptions()]
