"""Fit a set of lines together, so that the strong ones lend their width to the weak."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .binned import Binned
from .line_fit import LineFit, fit_line
from .lines import LineSet, emitter_of
from .resolution import fit_resolution, fwhm_at
from .search import CLEAR_SIGNIFICANCE, Peak, find_peaks

UNSEEN_LINE_SIGMAS = 3.0
"""The area that a line needs where the search saw no peak."""
Resolution = dict[str, Any] | None


def fit_lines(
    spectrum: Binned, seeds: Mapping[float, Peak | None], lines: LineSet, peaks: Sequence[Peak]
) -> tuple[dict[float, LineFit], Resolution]:
    """The lines that could be fitted, by true energy, and the resolution curve.

    ``seeds`` gives the peak at which to start each line, if the search saw one.
    """
    companions = np.array(lines.companions())
    fitted = {
        energy: fit_line(spectrum, peak.position, peak.fwhm, companions - energy, peaks)
        for energy, peak in seeds.items()
        if peak
    }
    fitted = {energy: line for energy, line in fitted.items() if line.found}
    # Annihilation radiation is Doppler broadened, and says nothing about the detector.
    widths = [
        (energy, *line.fwhm)
        for energy, line in fitted.items()
        if line.measured_width and emitter_of(energy) != "annihilation"
    ]
    if not widths:
        return fitted, None
    resolution = fit_resolution(widths)
    for energy, peak in seeds.items():
        if energy in fitted and fitted[energy].measured_width:
            continue
        centre, fwhm = peak.position if peak else energy, float(fwhm_at(resolution, energy))
        if spectrum.between(centre - fwhm, centre + fwhm) >= UNSEEN_LINE_SIGMAS**2 or peak:
            line = fit_line(spectrum, centre, fwhm, companions - energy, peaks, fix_width=True)
            if line.found and (peak or line.area[0] > UNSEEN_LINE_SIGMAS * line.area[1]):
                fitted[energy] = line
    return dict(sorted(fitted.items())), resolution


def measure_lines(spectrum: Binned, lines: LineSet) -> tuple[dict[float, LineFit], Resolution]:
    """``fit_lines`` for a spectrum in keV. Without a clear listed line it fits nothing."""
    peaks = find_peaks(spectrum)
    seeds = {energy: _seed(energy, peaks, lines) for energy in lines.energies}
    if not any(peak and peak.significance >= CLEAR_SIGNIFICANCE for peak in seeds.values()):
        return {}, None
    return fit_lines(spectrum, seeds, lines, peaks)


def _seed(energy: float, peaks: Sequence[Peak], lines: LineSet) -> Peak | None:
    """The strongest peak that is near this line, and not clearly a neighbour's."""
    known = np.array(lines.companions())
    for peak in peaks:
        distance = abs(peak.position - energy)
        nearest = np.min(np.abs(known - peak.position))
        if distance < min(1.5 * peak.fwhm + 1e-3 * energy, nearest + 0.5 * peak.fwhm):
            return peak
    return None
