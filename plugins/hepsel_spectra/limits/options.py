"""The options of a limit, and the quantities in them as users type them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from hepsel import HepselError, parse_quantity

_DAYS = {
    **dict.fromkeys(("day", "days", "d"), 1.0),
    **dict.fromkeys(("yr", "year", "years", "y"), 365.25),
    "h": 1 / 24,
    "s": 1 / 86400,
}
_KG = {"kg": 1.0, "g": 1e-3}
_KG_DAYS = {f"kg {unit}": days for unit, days in _DAYS.items()}
_KG_DAYS |= {"g day": 1e-3, "t yr": 1e3 * _DAYS["yr"]}
_KEV = {"keV": 1.0, "eV": 1e-3, "MeV": 1e3}
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
MAX_SCAN_POINTS = 5000
MAX_UNCERTAINTY = 0.5
DEFAULT_RANGE_KEV = (10.0, 100.0)
POLYNOMIAL_DEGREES = {"flat": 0, "linear": 1, "quadratic": 2, "sidebands": 1}


def _quantity(value: Any, units: Mapping[str, float], what: str) -> float | None:
    """A bare number is in the first unit, which the option's help names."""
    if value is None:
        return None
    return parse_quantity(value, {**units, "": 1.0} if _is_number(value) else units, what)


def _is_number(value: Any) -> bool:
    return re.fullmatch(r"[-+\d.eE\s]+", str(value)) is not None


def kev(value: Any) -> float | None:
    return _quantity(value, _KEV, "energy")


def metres(value: Any) -> float | None:
    return _quantity(value, _METRES, "length")


def kg_days(text: str) -> float:
    return parse_quantity(text, _KG_DAYS, "exposure")


def _energies(value: Any) -> Any:
    if isinstance(value, str):
        return [kev(part) for part in value.split(",")]
    return [kev(value)] if isinstance(value, int | float) else [kev(part) for part in value]


def _span(value: Any, longest: int) -> tuple[float, ...] | None:
    if value is None:
        return None
    parts = re.split(r":|(?<=[\dV])\s*[-–,]\s*", value) if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not 2 <= len(parts) <= longest:
        raise HepselError(f"The range `{value}` is not LOW:HIGH in keV, as in `10:100`.")
    # In `1:2 MeV` the unit holds for both ends.
    unit = re.sub(r"^[-+\d.\s]+(e[-+]?\d+)?", "", str(parts[-1]))
    energies = tuple(
        0.0 if str(part).strip() in ("0", "0.0") else kev(f"{part}{unit * _is_number(part)}") or 0.0
        for part in parts
    )
    if energies[0] >= energies[1]:
        raise HepselError(f"The range `{value}` is empty. Give LOW:HIGH with LOW below HIGH.")
    return energies


def _fraction(value: Any) -> Any:
    is_percent = isinstance(value, str) and value.strip().endswith("%")
    return float(value.strip()[:-1]) / 100 if is_percent else value


def _level(value: Any) -> float:
    level = float(_fraction(value))
    return level / 100 if level >= 50 else level


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Path) else value


Fraction = Annotated[float, BeforeValidator(_fraction), Field(ge=0, le=1)]
Uncertainty = Annotated[Fraction, Field(le=MAX_UNCERTAINTY)]
Text = Annotated[str | None, BeforeValidator(_text)]


class LimitOptions(BaseModel):
    """Everything that a limit depends on, besides the analysed run and the strategy."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    signal: str = "csl"
    """The signal model's name."""
    signal_options: dict[str, Any] = {}
    """The signal model's own options."""
    exposure: Text = None
    """Active mass times live time, such as "20 kg day"."""
    mass: Text = None
    """The active mass, such as "0.63 kg"; it is multiplied by the run's live time."""
    range: Annotated[tuple[float, float] | None, BeforeValidator(lambda v: _span(v, 2))] = None
    """The measured energies that are used, in keV."""
    scan: Annotated[tuple[float, ...] | None, BeforeValidator(lambda v: _span(v, 3))] = None
    """LOW:HIGH or LOW:HIGH:STEP in keV: a line is searched at each of these energies."""
    level: Annotated[float, BeforeValidator(_level)] = Field(0.9, ge=0.5, le=0.999999)
    """The confidence level."""
    background: Annotated[str, BeforeValidator(_text)] = "none"
    """none, sidebands, flat, linear, quadratic, or a template: a spectrum file or result folder."""
    background_column: str | None = None
    """The template's column or histogram, where its file holds several."""
    background_exposure: Text = None
    """The exposure of a measured or simulated template, which is then scaled to this run."""
    background_uncertainty: Uncertainty = 0.1
    """The relative uncertainty on the template's size."""
    background_lines: Annotated[tuple[float, ...], BeforeValidator(_energies)] = ()
    """Energies in keV of lines that a fitted background has too."""
    before_selection: bool = False
    """Whether a template file holds events before the selection, rather than accepted ones."""
    anomalous_share: Fraction | None = None
    """The share of anomalous events in such a template. By default it is estimated from the run."""
    bins: int | None = Field(None, ge=1, le=100)
    """How many bins a template or a fitted background is compared in."""
    trigger_efficiency: Text = None
    """A table against energy, or one number."""
    detection_efficiency: Text = None
    """The chance that a photon leaves its full energy: a table against energy, or one number."""
    signal_uncertainty: Uncertainty = 0.0
    """A further relative uncertainty on the signal, such as that of the active mass."""
    fwhm: Annotated[Annotated[float, Field(le=100)] | None, BeforeValidator(kev)] = None
    """A resolution in keV to use in place of the run's resolution curve."""
    expected_only: bool = False
    """Whether to give the expected limit alone."""
    toys: int = Field(20_000, ge=2000, le=500_000)
    """Toy experiments, where counts are few."""

    @property
    def has_template(self) -> bool:
        return self.background not in ("none", *POLYNOMIAL_DEGREES)

    def exposure_kg_day(self, live_time_s: float | None) -> float:
        if self.exposure is not None and self.mass is not None:
            raise HepselError("Give either --exposure or --mass, not both.")
        if self.exposure is not None:
            return kg_days(self.exposure)
        if self.mass is None:
            raise HepselError(
                'A limit needs the exposure. Give --exposure "20 kg day", or the active mass as '
                'in --mass "0.63 kg" if the run has timestamps.'
            )
        mass_kg = parse_quantity(self.mass, _KG, "mass")
        if not live_time_s:
            raise HepselError(
                "The run has no live time, as its files lack timestamps. Give --exposure instead."
            )
        return mass_kg * live_time_s * _DAYS["s"]

    def scan_energies(self, step_kev: float) -> list[float]:
        """The energies of the scan, ``step_kev`` apart unless the option gives a step."""
        low, high, step_kev, *_ = (*(self.scan or ()), step_kev)
        if (high - low) >= MAX_SCAN_POINTS * step_kev:
            raise HepselError(f"A scan has at most {MAX_SCAN_POINTS} points. Give a larger step.")
        steps = math.floor((high - low) / step_kev + 1e-9)
        return [round(low + step * step_kev, 6) for step in range(steps + 1)]
