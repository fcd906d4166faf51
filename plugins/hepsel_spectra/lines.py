"""Gamma and X-ray lines, and the presets that ``--lines`` accepts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from hepsel import HepselError

SAME_LINE_KEV = 0.7
"""A user's rounded energy, such as 1461, still names the tabulated line."""
MOST_LINES = 100


@dataclass(frozen=True)
class Emitter:
    """Lines that appear together, in keV (evaluated decay data, as in ENSDF and DDEP)."""

    strong: tuple[float, ...]
    weak: tuple[float, ...] = ()
    natural: bool = False
    """Whether it shows in most backgrounds without anyone bringing a source."""

    @property
    def energies(self) -> tuple[float, ...]:
        return self.strong + self.weak


EMITTERS = {
    "Pb-210": Emitter((46.539,), natural=True),
    "Ra-226 chain": Emitter(
        (295.224, 351.932, 609.321),
        (186.211, 241.995, 768.36, 934.06, 1120.294, 1238.12, 1377.67, 1764.491, 2204.1),
        natural=True,
    ),
    "Th-228 chain": Emitter(
        (238.632, 583.187, 2614.511),
        (240.986, 277.37, 300.087, 727.33, 860.56, 1592.513, 1620.5, 2103.512),
        natural=True,
    ),
    "Ac-228": Emitter((338.32, 911.204, 968.971), natural=True),
    "Th-234": Emitter((63.29, 92.6), natural=True),
    "K-40": Emitter((1460.820,), natural=True),
    "annihilation": Emitter((510.999,), natural=True),
    "Pb and Bi X-rays": Emitter((74.969,), (72.805, 77.107, 84.938, 87.34), natural=True),
    "Ge-68": Emitter((10.367,)),
    "Cs-137": Emitter((661.657,)),
    "Co-60": Emitter((1173.228, 1332.492)),
    "Co-57": Emitter((122.061, 136.474)),
    "Na-22": Emitter((1274.537,)),
    "Am-241": Emitter((59.541,), (26.345,)),
    "Ba-133": Emitter((80.998, 276.399, 302.851, 356.013, 383.849)),
    "Eu-152": Emitter((121.782, 244.697, 344.279, 778.905, 964.057, 1112.076, 1408.013)),
}


@dataclass(frozen=True)
class LineSet:
    """The lines that a user expects, in keV and in rising order."""

    calibrating: tuple[float, ...]
    held_out: tuple[float, ...] = ()
    """Fitted, but kept out of the calibration so that they test it."""

    @property
    def energies(self) -> tuple[float, ...]:
        return tuple(sorted(self.calibrating + self.held_out))

    def companions(self) -> tuple[float, ...]:
        """These lines, then all others that their emitters give, the likeliest first."""
        emitters = map(emitter_of, self.calibrating + self.held_out)
        related = [line for name in emitters if name for line in EMITTERS[name].energies]
        return _distinct([*self.energies, *related])


PRESETS = {
    "radon": LineSet((46.539, 295.224, 351.932, 609.321), held_out=(238.632,)),
    "th228": LineSet((238.632, 583.187, 2614.511), held_out=(727.33,)),
    "ra226": LineSet((295.224, 351.932, 609.321, 1764.491), held_out=(1120.294,)),
    "background": LineSet(
        (238.632, 351.932, 609.321, 1460.820, 1764.491, 2614.511), held_out=(583.187,)
    ),
    "ba133": LineSet((80.998, 276.399, 356.013, 383.849), held_out=(302.851,)),
    "eu152": LineSet((121.782, 244.697, 344.279, 778.905, 1112.076, 1408.013), (964.057,)),
    "co60": LineSet((1173.228, 1332.492)),
    "co57": LineSet((122.061, 136.474)),
    "na22": LineSet((510.999, 1274.537)),
    "am241": LineSet((26.345, 59.541)),
    "cs137": LineSet((661.657,)),
    "k40": LineSet((1460.820,)),
    "pb210": LineSet((46.539,)),
    "ge68": LineSet((10.367,)),
}


def _tabulated(energy_keV: float) -> tuple[float, str | None]:
    distance, line, name = min(
        (abs(line - energy_keV), line, name)
        for name, emitter in EMITTERS.items()
        for line in emitter.energies
    )
    return (line, name) if distance < SAME_LINE_KEV else (energy_keV, None)


def emitter_of(energy_keV: float) -> str | None:
    """The name of the emitter with a line at this energy."""
    return _tabulated(energy_keV)[1]


def unrounded(energy_keV: float) -> float:
    """The tabulated line that this energy may be a rounded form of; else the energy itself."""
    return _tabulated(energy_keV)[0] if energy_keV == round(energy_keV, 1) else energy_keV


def parse_lines(lines: str | float | Sequence[str | float] | None) -> LineSet:
    """Presets, energies in keV or a mix of both, as a list or separated by commas."""
    if lines is None:
        return LineSet(())
    text = str(lines) if isinstance(lines, str | float | int) else ",".join(map(str, lines))
    words = re.findall(r"[^\s,;\[\]]+", re.sub("(?i)kev", " ", text))
    if not 0 < len(words) <= MOST_LINES:
        raise HepselError(f"Give --lines a preset or 1 to {MOST_LINES} energies in keV.")
    parts = [_parse_word(word) for word in words]
    calibrating = _distinct(sorted(energy for part in parts for energy in part.calibrating))
    every = _distinct([*calibrating, *(energy for part in parts for energy in part.held_out)])
    return LineSet(calibrating, tuple(energy for energy in every if energy not in calibrating))


def _parse_word(word: str) -> LineSet:
    if preset := PRESETS.get(word.lower().replace("-", "")):
        return preset
    try:
        energy = float(word)
    except ValueError:
        energy = math.nan
    if not 0 < energy < math.inf:
        raise HepselError(
            f"`{word}` in --lines is neither a preset nor an energy above zero. Give keV, "
            f"as in 1173.228,1332.492, or any of: {', '.join(PRESETS)}."
        )
    return LineSet((energy,))


def _distinct(energies: Sequence[float]) -> tuple[float, ...]:
    kept: list[float] = []
    for energy in energies:
        if all(abs(energy - other) >= min(SAME_LINE_KEV, 0.01 * energy) for other in kept):
            kept.append(energy)
    return tuple(kept)


def _checked(lines: str | float | list[float | str] | None) -> object:
    parse_lines(lines)
    return lines


LinesOption = Annotated[str | float | list[float | str] | None, AfterValidator(_checked)]
"""The type of a stage's ``lines`` option. A misspelt preset fails before any event is read."""
