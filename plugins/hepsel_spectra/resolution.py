"""The resolution curve, FWHM² = noise + statistics × E + collection × E²."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .search import FWHM_PER_SIGMA

PAIR_ENERGY_KEV = 2.96e-3
"""Mean energy of an electron-hole pair in germanium at 77 K."""
FANO_FACTOR = 0.11
"""Of germanium at 77 K; measured values run from about 0.06 to 0.13."""
FANO_KEV = FWHM_PER_SIGMA**2 * FANO_FACTOR * PAIR_ENERGY_KEV
"""FWHM² over energy for a germanium detector without noise."""
CHI2_PER_TERM = 4.0


def fwhm_at(resolution: Mapping[str, Any], energy_keV: float | np.ndarray) -> Any:
    """The FWHM in keV, given the ``resolution`` entry of a summary."""
    return np.sqrt(np.polyval(resolution["fwhm_squared_coefficients"][::-1], energy_keV))


def fit_resolution(widths: Sequence[tuple[float, float, float]]) -> dict[str, Any]:
    """The simplest curve through (energy, FWHM, its error), all in keV.

    The Fano term is taken as known, so that even one line gives a curve. Each further term
    must be positive and earn its place, which keeps the curve sane below the lowest line.
    """
    energy, fwhm, error = np.array(widths).T
    fano = min(FANO_KEV, 0.9 * np.min((fwhm + 2 * error) ** 2 / energy))
    weight = 1 / (2 * fwhm * np.hypot(error, 0.02 * fwhm))
    target = (fwhm**2 - fano * energy) * weight
    curves = []
    for size in range(1, min(3, len(energy)) + 1):
        for powers in map(list, combinations(range(3), size)):
            design = energy[:, None] ** powers * weight[:, None]
            norms = np.linalg.norm(design, axis=0)
            terms = np.linalg.lstsq(design / norms, target)[0] / norms
            chi2 = float(np.sum((design @ terms - target) ** 2))
            if np.all(terms > 0):  # and every detector has noise
                curves.append(
                    (chi2 + CHI2_PER_TERM * (size + 2 * (0 not in powers)), powers, terms)
                )
    # Widths that chance has put below the Fano limit leave nothing for the noise.
    only_noise = (np.inf, [0], np.array([0.1 * np.min(fwhm) ** 2]))
    _, powers, terms = min(curves, key=lambda curve: curve[0], default=only_noise)
    coefficients = np.array([0, fano, 0])
    coefficients[powers] += terms
    return {
        "fwhm_squared_coefficients": coefficients.tolist(),
        "range_keV": [float(energy.min()), float(energy.max())],
    }
