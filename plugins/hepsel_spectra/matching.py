"""Decide which peak is which line, or that nobody can tell.

Two peaks taken for two lines fix a linear scale. Each such scale gets the odds that it, rather
than chance, put the peaks where they are. All tabulated emitters count, so unlisted lines
support the right scale, and a spectrum of another source outvotes a coincidence.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hepsel import HepselError

from .lines import EMITTERS, SAME_LINE_KEV, LineSet
from .resolution import FANO_KEV
from .search import CLEAR_SIGNIFICANCE, Peak

LEAST_ODDS, LEAST_ODDS_IF_MISSING = 40.0, 300.0
LEAST_ODDS_IF_ALONE = 5.0
"""Some listed lines are missing, but the others are the spectrum's only strong peaks."""
LEAST_ODDS_OVER_RIVAL = 10.0
LOG_SPAN = 4.0
"""Chance peaks spread over about this many e-folds of energy."""
OFFSET_PRIOR = ((0.55, 0.2), (0.3, 3.0), (0.13, 20.0), (0.02, 80.0))
"""(weight, σ in keV): pulse filters have next to no offset, an MCA can have tens of keV."""
SEEN_IF_STRONG, SEEN_IF_WEAK = 0.7, 0.25
PRESENT_IF_LISTED, PRESENT_IF_NATURAL, PRESENT_OTHERWISE = 0.97, 0.2, 0.03
GIVE_GAIN = "give the keV per unit as `--set calibration.gain=...`"
ANCHOR_PEAKS = 12
LINE_WIDTHS = 2.5
"""How much wider than its neighbours suggest a line can be."""
NOISE_KEV = 6.0
SMALL_OFFSET_KEV = 5.0


@dataclass(frozen=True)
class Match:
    """A first scale, keV = gain × position + offset, and the peak of each line found."""

    gain: float
    offset_keV: float
    peaks: dict[float, Peak]
    log10_odds: float


def match_lines(
    peaks: list[Peak],
    lines: LineSet,
    limits: tuple[float, float],
    in_keV: bool = False,
    curved: bool = False,
) -> Match:
    """Identify ``lines`` among ``peaks``, of a spectrum that has counts within ``limits``.

    ``in_keV`` says that the gain is probably, but not surely, near one, and ``curved`` that
    the scale may be far from linear.
    """
    listed = ", ".join(f"{energy:g}" for energy in lines.calibrating)
    clear = sum(peak.significance >= CLEAR_SIGNIFICANCE for peak in peaks)
    if clear < 2:
        raise HepselError(
            f"The spectrum has {'only one clear line' if clear else 'no clear lines'}, and a "
            "calibration needs two. Add more data, apply a model from a calibration run, or "
            f"{GIVE_GAIN}."
        )
    table = _LineTable.around(lines)
    scales = _Scales(peaks, table, limits, in_keV, 2e-3 if curved else 1e-4)
    doubt = f"No convincing match between the spectrum's {clear} clear peaks and {listed} keV"
    remedy = f"Check --lines, list more of the lines, or {GIVE_GAIN}."
    if not len(scales.gain):
        raise HepselError(f"{doubt}. {remedy}")
    best = int(np.argmax(scales.log_odds))
    found = {
        energy: peaks[index]
        for energy, index in zip(lines.calibrating, scales.peak_of_line[best], strict=False)
        if index >= 0
    }
    clear_found = [peak for peak in found.values() if peak.significance >= CLEAR_SIGNIFICANCE]
    competing = [peak for peak, like in zip(peaks, scales.line_like[best], strict=True) if like]
    weakest = min((peak.significance for peak in clear_found), default=0)
    # With no strong peak left over there is no choice in which chance could hide.
    alone = all(
        peak in found.values() or peak.significance < max(CLEAR_SIGNIFICANCE, weakest / 3)
        for peak in competing
    )
    if len(clear_found) == len(lines.calibrating):
        needed = 1.0 if alone else LEAST_ODDS
    elif alone and (len(clear_found) > 2 or abs(scales.offset[best]) < SMALL_OFFSET_KEV):
        needed = LEAST_ODDS_IF_ALONE
    else:
        needed = LEAST_ODDS_IF_MISSING
    margin = scales.log_odds[best] - scales.best_rival(best)
    if scales.log_odds[best] < np.log(needed) or margin < np.log(LEAST_ODDS_OVER_RIVAL):
        raise HepselError(f"{doubt}. {remedy}")
    if len(clear_found) < 2 or not scales.rests_on(best, found):
        seen = table.emitter[scales.peak_of_line[best] >= 0]
        names = [name for index, name in enumerate(EMITTERS, 1) if np.sum(seen == index) > 1]
        hint = f": they look like {' and '.join(names)}" if names else ""
        raise HepselError(f"{doubt}{hint}. {remedy}")
    gain, offset = float(scales.gain[best]), float(scales.offset[best])
    return Match(gain, offset, found, float(scales.log_odds[best] / np.log(10)))


@dataclass(frozen=True)
class _LineTable:
    """The listed lines first, as emitter 0, then all other tabulated lines."""

    energy: np.ndarray
    seen: np.ndarray
    emitter: np.ndarray
    present: np.ndarray
    """By emitter."""

    @classmethod
    def around(cls, lines: LineSet) -> _LineTable:
        rows = [(energy, SEEN_IF_STRONG, 0) for energy in lines.calibrating]
        present = [PRESENT_IF_LISTED]
        for index, emitter in enumerate(EMITTERS.values(), 1):
            others = [
                (energy, SEEN_IF_STRONG if energy in emitter.strong else SEEN_IF_WEAK, index)
                for energy in emitter.energies
                if all(abs(energy - line) >= SAME_LINE_KEV for line in lines.calibrating)
            ]
            rows += others
            usual = PRESENT_IF_NATURAL if emitter.natural else PRESENT_OTHERWISE
            present.append(0.5 if len(others) < len(emitter.energies) else usual)
        energy, seen, emitter_index = map(np.array, zip(*rows, strict=True))
        return cls(energy, seen, emitter_index, np.array(present))

    def anchors(self) -> np.ndarray:
        """Pairs of strong lines of one emitter, the lower first, shape (pairs, 2)."""
        strong = np.flatnonzero(self.seen == SEEN_IF_STRONG)
        strong = strong[np.argsort(self.energy[strong])]
        pairs = [(a, b) for a, b in combinations(strong, 2) if self.emitter[a] == self.emitter[b]]
        return np.array(pairs[:: 1 + len(pairs) // 400])


class _Scales:
    """Every scale that two strong peaks and two lines give. Arrays are (scales, lines)."""

    def __init__(
        self,
        peaks: list[Peak],
        table: _LineTable,
        limits: tuple[float, float],
        in_keV: bool,
        non_linearity: float,
    ) -> None:
        self.position = position = np.array([peak.position for peak in peaks])
        self.fwhm = np.array([peak.fwhm for peak in peaks])
        error = np.array([peak.error for peak in peaks])
        # Tails, blends and non-linearity move a peak by more than its statistical error.
        error = np.sqrt(error**2 + (0.06 * self.fwhm) ** 2 + (non_linearity * position) ** 2)

        peak_pairs = np.array(list(combinations(np.argsort(position[:ANCHOR_PEAKS]), 2)))
        line_pairs = table.anchors()
        anchor_peaks = np.repeat(peak_pairs, len(line_pairs), axis=0)
        anchor_lines = np.tile(line_pairs, (len(peak_pairs), 1))
        x, keV = position[anchor_peaks], table.energy[anchor_lines]
        gain = (keV[:, 1] - keV[:, 0]) / np.maximum(x[:, 1] - x[:, 0], 1e-300)
        offset = keV[:, 0] - gain * x[:, 0]
        kept = np.abs(offset) < np.minimum(200, 0.2 * keV[:, 1])
        self.gain, self.offset = gain, offset = gain[kept], offset[kept]
        anchor_peaks, anchor_lines, keV = anchor_peaks[kept], anchor_lines[kept], keV[kept]

        def scale_error(energy: np.ndarray) -> np.ndarray:
            along = (energy - keV[:, :1]) / (keV[:, 1:] - keV[:, :1])
            low, high = (gain[:, None] * error[anchor_peaks]).T
            return np.hypot((1 - along) * low[:, None], along * high[:, None])

        expected = (table.energy - offset[:, None]) / gain[:, None]
        order = np.argsort(position)
        nearest = order[np.searchsorted((position[order][1:] + position[order][:-1]) / 2, expected)]
        miss = gain[:, None] * np.abs(position[nearest] - expected)
        sigma = np.hypot(gain[:, None] * error[nearest], scale_error(table.energy))
        density = 0.375 / sigma * (1 + (miss / sigma) ** 2 / 4) ** -2.5  # Student's t, 4 degrees

        # Meeting the strongest peak says more than meeting the thirtieth.
        rows = np.arange(len(gain))[:, None]
        self.line_like = line_like = self._line_like(anchor_peaks)
        rank = np.where(line_like, np.cumsum(line_like, axis=1), len(peaks))
        clear = np.array([peak.significance >= CLEAR_SIGNIFICANCE for peak in peaks])
        choices = np.sum(line_like * np.where(clear, 1, 0.3) / rank, axis=1, keepdims=True)
        chance = rank[rows, nearest] * np.maximum(choices, 1) / (table.energy * LOG_SPAN)
        claim = table.seen * density * np.where(table.emitter == 0, 30, 1)
        claim[rows, anchor_lines] = np.inf
        strongest_claim = np.zeros((len(gain), len(peaks)))
        np.maximum.at(strongest_claim, (rows, nearest), claim)
        density[rows, anchor_lines] = 1  # the prior below holds their share
        support = np.where(claim == strongest_claim[rows, nearest], density / chance, 0)
        absent = np.where((expected > limits[0]) & (expected < limits[1]), 1 - table.seen, 1)
        absent = np.broadcast_to(absent, support.shape).copy()
        absent[rows, anchor_lines] = 0
        near = (support > 1) | ((support > 0) & (miss < gain[:, None] * self.fwhm[nearest]))
        self.peak_of_line = np.where(near, nearest, -1)

        members = table.emitter[:, None] == np.arange(len(table.present))
        by_emitter = np.log(absent + table.seen * support + 1e-300) @ members
        self.listed_support = (table.emitter[anchor_lines[:, 0]] == 0) | (by_emitter[:, 0] > 0)
        missing = np.tile(np.log1p(-table.present), (len(gain), 1))
        missing[rows, table.emitter[anchor_lines]] = -np.inf
        self.log_odds = np.logaddexp(missing, np.log(table.present) + by_emitter).sum(axis=1)
        # Chance, too, has to do without the emitters that do not show.
        unseen = np.exp(np.log1p(-table.seen) @ members)
        self.log_odds -= np.log1p(table.present * (unseen - 1))[1:].sum()

        offset_error = scale_error(np.zeros(1))[:, 0]
        prior = sum(w * _normal(offset, np.hypot(s, offset_error)) for w, s in OFFSET_PRIOR)
        gain_prior = 1 / LOG_SPAN
        if in_keV:
            gain_prior = 0.3 * gain_prior + 0.7 * _normal(np.log(gain), np.array(0.01))
        # No detector beats germanium's Fano limit, and most that come here are germanium.
        widths = gain[:, None] * self.fwhm[anchor_peaks]
        too_narrow = np.max(widths / np.sqrt(FANO_KEV * keV), axis=1) < 0.6
        usual = np.min(widths / np.sqrt(1 + FANO_KEV * keV), axis=1) < 4
        prior *= np.where(too_narrow, 0.02, np.where(usual, 2.0, 0.7))
        prior *= np.where(self._too_wide(anchor_peaks, anchor_peaks[:, ::-1]).any(axis=1), 0.05, 1)
        self.log_odds += np.log(prior * gain_prior / (keV[:, 1] - keV[:, 0]) + 1e-300)

    def _too_wide(self, peak: np.ndarray, line: np.ndarray) -> np.ndarray:
        """Whether a peak is too wide to be a line of the detector that shows that other line."""
        growth = np.maximum(1, self.position[peak] / self.position[line]) ** 0.7
        return self.fwhm[peak] > LINE_WIDTHS * growth * self.fwhm[line]

    def _line_like(self, anchor_peaks: np.ndarray) -> np.ndarray:
        """(scales, peaks): not the noise triggers, nor humps beside the stronger anchor."""
        hump = self._too_wide(np.arange(len(self.fwhm)), anchor_peaks.min(axis=1, keepdims=True))
        low = self.gain[:, None] * self.position + self.offset[:, None] < NOISE_KEV
        return ~hump & ~(low & (self.fwhm > 0.05 * self.position))

    def _agreeing(self, best: int, gain: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """(other scales, matched peaks): whether a peak gets about the same energy."""
        matched = self.peak_of_line[best][self.peak_of_line[best] >= 0]
        energy = self.gain[best] * self.position[matched] + self.offset[best]
        allowed = 2 * self.gain[best] * self.fwhm[matched] + 0.01 * energy
        return np.abs(gain[:, None] * self.position[matched] + offset[:, None] - energy) < allowed

    def best_rival(self, best: int) -> float:
        """The log odds of the best scale that takes the matched peaks for other lines."""
        agreeing = self._agreeing(best, self.gain, self.offset).sum(axis=1)
        return float(np.max(self.log_odds[agreeing < 2], initial=-np.inf))

    def rests_on(self, best: int, found: dict[float, Peak]) -> bool:
        """Whether the listed lines give this scale themselves, and not just lie near peaks."""
        positions = [peak.position for peak in found.values()]
        gain, offset = np.polyfit(positions, list(found), 1)[:, None]
        agreeing = self._agreeing(best, gain, offset)
        return bool(self.listed_support[best] and agreeing.mean() > 0.8)


def _normal(value: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (value / sigma) ** 2) / (np.sqrt(2 * np.pi) * sigma)
