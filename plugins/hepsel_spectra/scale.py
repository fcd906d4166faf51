"""From a raw spectrum and a list of lines to an energy scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from hepsel import HepselError

from .binned import Binned
from .lines import LineSet, unrounded
from .matching import GIVE_GAIN, match_lines
from .measure import fit_lines
from .search import find_peaks

Offset = Literal["auto", "free", "zero"]
SIGNIFICANT_SIGMAS = 3.0
UNCHECKED_SIGMAS = 5.0
"""For an offset that no spare line can check."""
THIN_LOG10_ODDS = 2.0
LOW_KEV, TOLERATED_ERROR_KEV = 10.0, 1.0
SHAPE_ERROR_FWHM = 0.02
"""How far an imperfect line shape moves a centre; it keeps a huge line from ruling the fit."""


def to_keV(coefficients: list[float], position: Any) -> Any:
    """Apply a calibration's ``coefficients``, the constant first."""
    energy = coefficients[-1]
    for coefficient in coefficients[-2::-1]:  # np.polyval takes a tenth of one event's time
        energy = energy * position + coefficient
    return energy


def calibrate(
    spectrum: Binned,
    lines: LineSet,
    offset: Offset = "free",
    degree: int | None = None,
    in_keV: bool = False,
) -> dict[str, Any]:
    """Find, match and fit the lines. The record's ``coefficients`` go into ``to_keV``."""
    if len(lines.calibrating) < 2:
        raise HepselError(
            "A calibration needs at least two lines. Name them with --lines, as in "
            f"`--lines radon` or `--lines cs137,k40`, or {GIVE_GAIN}."
        )
    peaks, filled = find_peaks(spectrum), spectrum.filled().edges
    match = match_lines(peaks, lines, (filled[0], filled[-1]), in_keV, curved=degree == 2)
    gain, shift = match.gain, match.offset_keV
    rough = replace(spectrum, edges=gain * spectrum.edges + shift)
    in_rough_keV = {
        p: replace(p, position=gain * p.position + shift, error=gain * p.error, fwhm=gain * p.fwhm)
        for p in peaks
    }
    seeds = {energy: in_rough_keV[peak] for energy, peak in match.peaks.items()}
    fitted, resolution = fit_lines(rough, seeds, lines, list(in_rough_keV.values()))
    points = [
        {
            "true_keV": energy,
            "position": (line.centre[0] - shift) / gain,
            "position_error": line.centre[1] / gain,
            "fwhm_keV": line.fwhm[0],
            "significance": seeds[energy].significance,
        }
        for energy, line in fitted.items()
    ]
    if len(points) <= (degree or 1):
        raise HepselError(
            f"Only {len(points)} of the lines could be fitted, and this calibration needs "
            f"{(degree or 1) + 1}. Add more data or list other lines with --lines."
        )
    used = [point["true_keV"] for point in points]
    scale = _fit_scale(points, gain, offset, degree)
    if not np.all(np.diff(to_keV(scale["coefficients"], spectrum.edges)) > 0):
        if degree:
            raise HepselError("The quadratic scale turns back within the spectrum. Use `degree=1`.")
        scale = _fit_scale(points, gain, offset, 1)
    return {
        **scale,
        "missing_keV": [energy for energy in lines.calibrating if energy not in used],
        "resolution": resolution,
        "log10_odds": match.log10_odds,
    }


def _fit_scale(
    points: list[dict[str, float]], gain: float, offset: Offset, degree: int | None
) -> dict[str, Any]:
    energy, position, error, fwhm = (
        np.array([point[key] for point in points])
        for key in ("true_keV", "position", "position_error", "fwhm_keV")
    )
    rounding = energy - [unrounded(line) for line in energy.tolist()]
    error = np.sqrt((gain * error) ** 2 + (SHAPE_ERROR_FWHM * fwhm) ** 2 + rounding**2)

    def solve(powers: list[int]) -> tuple[np.ndarray, np.ndarray, float]:
        unit = position.max() ** np.array(powers, float)
        design = position[:, None] ** powers / unit / error[:, None]
        inverse = np.linalg.inv(design.T @ design)
        terms = inverse @ design.T @ (energy / error)
        values, covariance = np.zeros(max(powers) + 1), np.zeros((max(powers) + 1,) * 2)
        values[powers] = terms / unit
        covariance[np.ix_(powers, powers)] = inverse / np.outer(unit, unit)
        return values, covariance, float(np.sum((design @ terms - energy / error) ** 2))

    def scatter(chi2: float, terms: int) -> float:
        """Lines that scatter beyond their errors widen the errors of the scale."""
        return max(1.0, chi2 / (len(points) - terms)) if len(points) > terms else 1.0

    powers = list(range((degree or 1) + 1))
    free, covariance, chi2 = solve(powers)
    offset_error = float(np.sqrt(covariance[0, 0] * scatter(chi2, len(powers))))
    # An offset extrapolated from high lines is mostly noise, and all of it lands on the lowest
    # energies. "auto" keeps one only if it is significant and explains most of the scatter.
    sigmas = SIGNIFICANT_SIGMAS if len(points) > len(powers) else UNCHECKED_SIGMAS
    needless = solve(powers[1:])[2] - chi2 < max(sigmas**2, chi2)
    if offset == "zero" or (offset == "auto" and needless):
        powers.remove(0)
    elif offset == "auto" and degree is None and solve([1, 2])[2] + SIGNIFICANT_SIGMAS**2 < chi2:
        powers = [1, 2]  # what looked like an offset is the digitizer's curvature
    values, covariance, chi2 = solve(powers)
    covariance *= scatter(chi2, len(powers))
    residuals = to_keV(values.tolist(), position) - energy

    non_linearity = None
    if len(points) > 2:
        curved, curved_covariance, _ = solve([0, 1, 2])
        bow = np.ptp(position) ** 2 / 4  # the parabola's greatest distance from its chord
        non_linearity = {
            "bow_keV": float(curved[2] * bow),
            "error_keV": float(np.sqrt(curved_covariance[2, 2]) * bow),
        }
    return {
        "coefficients": values.tolist(),
        "errors": np.sqrt(np.diag(covariance)).tolist(),
        "covariance": covariance.tolist(),
        "free_offset_keV": {"value": float(free[0]), "error": offset_error, "used": 0 in powers},
        "chi2": chi2,
        "ndf": len(points) - len(powers),
        "non_linearity": non_linearity,
        "points": [
            point | {"residual_keV": float(residual), "error_keV": float(point_error)}
            for point, residual, point_error in zip(points, residuals, error, strict=True)
        ],
    }


def scale_error_keV(calibration: Mapping[str, Any], energy_keV: float) -> float:
    """The uncertainty of the energy scale at this energy; zero for a scale that was given."""
    if "covariance" not in calibration:
        return 0.0
    offset, gain = calibration["coefficients"][:2]
    covariance = np.array(calibration["covariance"])
    powers = ((energy_keV - offset) / gain) ** np.arange(len(covariance))
    return float(np.sqrt(powers @ covariance @ powers))


def calibration_warnings(calibration: dict[str, Any]) -> list[str]:
    """What a user should know before trusting the scale."""
    warnings, points = [], calibration["points"]
    if not points:
        return []
    if missing := calibration["missing_keV"]:
        warnings.append(
            f"The calibration did not find the lines at {', '.join(f'{e:g}' for e in missing)} "
            f"keV, and rests on the other {len(points)}."
        )
    worst = max(points, key=lambda point: abs(point["residual_keV"]) / point["error_keV"])
    if abs(worst["residual_keV"]) > max(4 * worst["error_keV"], 0.15 * worst["fwhm_keV"]):
        warnings.append(
            f"The energy scale is not linear, or a line is blended: {worst['true_keV']:g} keV is "
            f"off by {worst['residual_keV']:+.2f} keV. Try `--set calibration.degree=2`."
        )
    if len(points) == 2 and calibration["log10_odds"] < THIN_LOG10_ODDS:
        warnings.append(
            "The calibration rests on the ratio of two peaks alone, with an offset of "
            f"{calibration['coefficients'][0]:+.1f} keV. Make sure that they are the right lines."
        )
    if (error := scale_error_keV(calibration, LOW_KEV)) > TOLERATED_ERROR_KEV:
        warnings.append(
            f"The energy scale is uncertain by {error:.1f} keV at {LOW_KEV:g} keV. List a lower "
            "line, or give `--set calibration.offset=zero` if the scale has no offset."
        )
    rounded = [
        f"{point['true_keV']:g} for {unrounded(point['true_keV']):.3f}"
        for point in points
        if abs(unrounded(point["true_keV"]) - point["true_keV"]) > 0.1 * point["fwhm_keV"]
    ]
    if rounded:
        warnings.append(
            f"The energies in --lines are used as given, but look rounded: {', '.join(rounded)}."
        )
    return warnings


def known_scale(gain: float, offset_keV: float) -> dict[str, Any]:
    """The record of a scale that the user gave."""
    return {"coefficients": [offset_keV, gain], "points": []}
