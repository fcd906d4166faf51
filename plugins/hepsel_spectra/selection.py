"""What a selection does to a spectrum: the paper's before-and-after figures."""

from typing import Any

import numpy as np

from .binned import Binned
from .line_fit import LineFit, fit_line
from .lines import LineSet
from .search import FWHM_PER_SIGMA, find_peaks


def selection_effect(
    total: Binned, accepted: Binned, before: dict[float, LineFit], lines: LineSet
) -> dict[str, Any]:
    """The rejected share, and each line's width, area and S/√B with and without the selection.

    ``before`` holds the lines fitted in ``total``.
    """
    events = float(total.counts.sum())
    share = 1 - float(accepted.counts.sum()) / events if events else np.nan
    companions, rows = np.array(lines.companions()), []
    peaks = find_peaks(total) if before else []
    for energy, line in before.items():
        place = (accepted, line.centre[0], line.fwhm[0], companions - energy, peaks)
        after = fit_line(*place, fix_width=not line.measured_width)
        if line.measured_width and not after.measured_width:
            after = fit_line(*place, fix_width=True)
        if after.found:
            rows.append({"true_keV": energy, **_change(line, after, total, accepted)})
    return {
        "rejected_share": share,
        "rejected_share_error": float(np.sqrt(share * (1 - share) / max(events, 1))),
        "lines": rows,
    }


def _change(before: LineFit, after: LineFit, total: Binned, accepted: Binned) -> dict[str, Any]:
    old, new, sigma = _figures(before), _figures(after), before.fwhm[0] / FWHM_PER_SIGMA
    ratio = after.signal_over_root_background(sigma)[0] / old["s_over_root_b"]
    # The two spectra share the accepted events, so the ratio is far better known than either.
    window = before.centre[0] - 2 * sigma, before.centre[0] + 2 * sigma
    kept = accepted.between(*window) / total.between(*window)
    (area, error), kept_area = before.area, after.area[0]
    variance = error**2 * (kept_area**2 * (1 - kept) + (area - kept_area) ** 2 * kept)
    return {
        "before": old,
        "after": new,
        "gain": new["s_over_root_b"] / old["s_over_root_b"] - 1,
        "gain_in_same_window": ratio - 1,
        "gain_in_same_window_error": ratio * np.sqrt(variance) / (area * kept_area),
    }


def _figures(line: LineFit) -> dict[str, Any]:
    record = line.record()
    value, error = line.signal_over_root_background(line.fwhm[0] / FWHM_PER_SIGMA)
    return {
        **{key: record[key] for key in ("fwhm_keV", "fwhm_error_keV", "area", "area_error")},
        "s_over_root_b": value,
        "s_over_root_b_error": error,
    }
