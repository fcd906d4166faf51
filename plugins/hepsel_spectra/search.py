"""Find peaks in a spectrum whose unit and resolution are unknown."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .binned import Binned

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
LEAST_SIGNIFICANCE = 3.8
CLEAR_SIGNIFICANCE = 5.0
"""Local significance that noise reaches in about one spectrum in a thousand."""
SHAPE_SIGNIFICANCE = 8.0
"""From here on a peak's quartiles measure its width."""
FWHM_PER_QUARTILES = 1.746
CORE_PER_FWHM = 1.2
"""The counting window that best separates a Gaussian from a flat background."""
RELATIVE_CORES = (4e-4, 0.16)
"""Narrowest and widest window over its position: from germanium at 3 MeV to scintillators."""
MOST_PEAKS = 100
HUMP_WIDTHS = 5.0
DIP_SIGNIFICANCE = 3.5


@dataclass(frozen=True)
class Peak:
    """A significant excess, in the spectrum's own unit. ``fwhm`` is good to about 40%."""

    position: float
    error: float
    fwhm: float
    significance: float


def excess_significance(inside: np.ndarray, outside: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Signed likelihood-ratio significance of counts over a side band ``1 / ratio`` as wide."""
    pooled = np.maximum(inside + outside, 1e-9) / (1 + ratio)
    log_ratio = inside * np.log(np.maximum(inside, 1e-9) / (ratio * pooled))
    log_ratio += outside * np.log(np.maximum(outside, 1e-9) / pooled)
    return np.sign(inside - ratio * outside) * np.sqrt(2 * np.maximum(log_ratio, 0))


def find_peaks(spectrum: Binned) -> list[Peak]:
    """Peaks of any width, the most significant first."""
    running = np.concatenate([[0], np.cumsum(spectrum.counts)])
    widest = max(2, len(spectrum.counts) // 12)
    peaks: list[Peak] = []
    for core_bins in np.unique(np.round(1.5 ** np.arange(np.log(widest) / np.log(1.5)))):
        for peak in _peaks_of_width(spectrum, running, int(core_bins)):
            peaks = _admit(peak, peaks, spectrum)
    return _without_humps(sorted(peaks, key=lambda peak: -peak.significance)[:MOST_PEAKS])


def _without_humps(peaks: list[Peak]) -> list[Peak]:
    """Drop Compton edges and the like, which are far wider than the lines around them."""
    clear = [peak for peak in peaks if peak.significance > CLEAR_SIGNIFICANCE]

    def is_hump(peak: Peak) -> bool:
        # No detector's resolution grows faster than the energy, or shrinks with it.
        ratios = [
            peak.fwhm / other.fwhm / max(1, peak.position / other.position)
            for other in clear
            if other is not peak
        ]
        return bool(ratios and np.median(ratios) > HUMP_WIDTHS)

    return [peak for peak in peaks if not is_hump(peak)]


def _peaks_of_width(spectrum: Binned, running: np.ndarray, core: int) -> Iterator[Peak]:
    edges, bins, gap = spectrum.edges, len(spectrum.counts), (core + 1) // 2
    start = np.arange(gap + 1, bins - core - gap, max(1, core // 4))
    start = start[running[start + core] - running[start] >= 4]
    span = edges[start + core] - edges[start]
    # Coarse bins are searched however wide they are beside their position.
    fits = (span <= RELATIVE_CORES[1] * edges[start]) | (core <= 2)
    start = start[fits & (span >= RELATIVE_CORES[0] * edges[start]) & (edges[start] > 0)]
    inside, span = running[start + core] - running[start], edges[start + core] - edges[start]

    def side_bands(width: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low = np.stack([np.maximum(start - gap - width, 0), start + core + gap])
        high = np.stack([start - gap, np.minimum(start + core + gap + width, bins)])
        return running[high] - running[low], edges[high] - edges[low]

    # Wide side bands pin down a sparse background; near ones follow a dense, curved one.
    near = 2 * core + 1
    sparse = (side_bands(near)[0].sum(axis=0) < 20) & (span < 0.03 * edges[start])
    sides, side_spans = side_bands(np.where(sparse, 4 * near, near))
    significance = excess_significance(inside, sides.sum(axis=0), span / side_spans.sum(axis=0))
    found = np.flatnonzero(significance > LEAST_SIGNIFICANCE)
    # A threshold or a Compton edge stands above one side only.
    each_side = excess_significance(inside[found], sides[:, found], (span / side_spans)[:, found])
    found = found[each_side.min(axis=0) > 0.45 * significance[found]]
    found = found[np.argsort(-significance[found])]
    for _ in range(2 * MOST_PEAKS):
        if not len(found):
            return
        best = found[0]
        found = found[np.abs(start[found] - start[best]) > core]
        margin = (core + 2) // 4
        around = edges[start[best] - margin : start[best] + core + margin + 1]
        centres, widths = (around[1:] + around[:-1]) / 2, np.diff(around)
        level = np.mean(sides[:, best] / side_spans[:, best])
        net = spectrum.counts[start[best] - margin :][: len(widths)] - level * widths
        if not net.sum() > 0:
            continue
        position = float(np.clip(net @ centres / net.sum(), around[0], around[-1]))
        fwhm, height = float(span[best] / CORE_PER_FWHM), float(significance[best])
        if core > 3 and height > SHAPE_SIGNIFICANCE:
            # With little background the significance goes on growing beyond the line's width.
            rising = np.maximum.accumulate(np.r_[0, np.cumsum(net)]) / net.sum()
            spread = FWHM_PER_QUARTILES * np.ptp(np.interp([0.25, 0.75], rising, around))
            if spread < fwhm / 2 and span[best] > 2 * RELATIVE_CORES[0] * position:
                continue  # a narrower window has seen it
            fwhm = min(fwhm, 1.1 * float(spread))
        yield Peak(position, 0.6 * fwhm / height, fwhm, height)


def _admit(wider: Peak, peaks: list[Peak], spectrum: Binned) -> list[Peak]:
    """Let a wider window replace narrower views of one peak, but never swallow a doublet."""
    covered = [peak for peak in peaks if abs(peak.position - wider.position) < 0.9 * wider.fwhm]
    resolved = [peak for peak in covered if peak.significance > 0.45 * wider.significance]
    if any(
        p.significance > CLEAR_SIGNIFICANCE and wider.fwhm > HUMP_WIDTHS * p.fwhm for p in covered
    ):
        return peaks
    if any(1.03 * p.significance > wider.significance for p in resolved):
        return peaks
    if len(resolved) > 1 and not _are_clumps(resolved, wider, spectrum):
        return peaks
    return [*(peak for peak in peaks if peak not in covered), wider]


def _are_clumps(parts: list[Peak], wider: Peak, spectrum: Binned) -> bool:
    """Whether narrow peaks are chance clumps of one sparse line, with no real dip between them."""
    if wider.significance < np.linalg.norm([part.significance for part in parts]):
        return False
    for left, right in pairwise(sorted(part.position for part in parts)):
        half = (right - left) / 4
        first, dip, second = (
            spectrum.between(at - half, at + half) for at in np.linspace(left, right, 3)
        )
        if excess_significance(*np.array([first + second, dip, 2])) > DIP_SIGNIFICANCE:
            return False
    return True
