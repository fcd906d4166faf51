"""Notice that the lines of a calibrated spectrum are no longer where they belong."""

from typing import Any

import numpy as np

from hepsel import HepselError

from .binned import Binned
from .lines import LineSet
from .matching import match_lines
from .search import CLEAR_SIGNIFICANCE, LEAST_SIGNIFICANCE, Peak, find_peaks

TOLERATED_FWHM = 0.3
"""A shift that widens the sum of two equal runs by about 6%."""
SIGNIFICANT_SIGMAS = 5.0
LEAST_COUNTS = 50


def landmarks(spectrum: Binned, points: list[dict[str, float]]) -> list[dict[str, float]]:
    """Where the peak search sees each calibration line, so that its bias cancels later."""
    peaks = find_peaks(spectrum)
    return [
        {
            "true_keV": point["true_keV"],
            "seen_keV": peak.position,
            "error_keV": peak.error,
            "fwhm_keV": point["fwhm_keV"],
            "counts_to_see": spectrum.counts.sum() * (LEAST_SIGNIFICANCE / peak.significance) ** 2,
        }
        for point in points
        if (peak := _peak_near(peaks, point["true_keV"], point["fwhm_keV"]))
    ]


def moved_line(spectrum: Binned, marks: list[dict[str, Any]]) -> tuple[float, float] | None:
    """(true, present) energy of the line that has moved most clearly, if the lines have moved."""
    enough = min((mark["counts_to_see"] for mark in marks), default=np.inf)
    if spectrum.counts.sum() < max(LEAST_COUNTS, min(enough, 2000)) or not marks:
        return None
    peaks = find_peaks(spectrum)
    found = {m["true_keV"]: _peak_near(peaks, m["seen_keV"], m["fwhm_keV"]) for m in marks}
    if len(marks) > 1 and sum(peak is not None for peak in found.values()) < len(marks):
        filled = spectrum.filled().edges
        try:
            lines = LineSet(tuple(found))
            found = dict(match_lines(peaks, lines, (filled[0], filled[-1]), in_keV=True).peaks)
        except HepselError:
            pass  # no lines, or another source: only peaks beside the expected places can tell
    pairs = [(mark, peak) for mark in marks if (peak := found.get(mark["true_keV"]))]
    if not any(peak.significance >= CLEAR_SIGNIFICANCE for _, peak in pairs):
        return None
    shift = np.array([peak.position - mark["seen_keV"] for mark, peak in pairs])
    error = np.array([mark["error_keV"] for mark, _ in pairs])
    fwhm = np.array([mark["fwhm_keV"] for mark, _ in pairs])
    # With few counts the search settles on a chance clump, and its own error is too small.
    error = np.hypot(error, [max(p.fwhm, m["fwhm_keV"]) / p.significance for m, p in pairs])
    moved = np.abs(shift) > TOLERATED_FWHM * fwhm
    # A change of gain moves the highest line most. Lower lines that move alone are blends.
    strays = np.abs(shift[-1]) + 2 * error[-1] < TOLERATED_FWHM * fwhm[-1] and moved.sum() < 2
    if strays or np.linalg.norm((shift / error)[moved]) < SIGNIFICANT_SIGMAS:
        return None
    clearest = int(np.argmax(moved * np.abs(shift) / error))
    true_keV = pairs[clearest][0]["true_keV"]
    return true_keV, true_keV + float(shift[clearest])


def _peak_near(peaks: list[Peak], energy_keV: float, fwhm_keV: float) -> Peak | None:
    return next((peak for peak in peaks if abs(peak.position - energy_keV) < 1.2 * fwhm_keV), None)
