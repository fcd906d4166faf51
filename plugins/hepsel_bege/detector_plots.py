"""Figures of the detector profile and of `pulsenet`. Each draws on the axes that it is given."""

from typing import Any

import numpy as np

from .detector import Detector
from .noise import Noise


def plot_template(axis: Any, detector: Detector, flat_top: tuple[int, int] | None = None) -> None:
    """The mean single-site pulse, and the samples that the energy filter ignores."""
    period_us = detector.period_ns / 1000
    axis.plot(np.arange(detector.samples) * period_us, detector.template, color="C0")
    if flat_top:
        ends = np.array(flat_top) * period_us
        axis.axvspan(*ends, color="C1", alpha=0.15, linewidth=0, label="Flat top of the filter")
        axis.legend(loc="lower right")
    axis.set(xlabel="Time [µs]", ylabel="Pulse (peak = 1)", xlim=(0, detector.samples * period_us))


def plot_noise(axis: Any, noise: Noise, period_ns: float) -> None:
    """The one-sided power spectral density."""
    frequency_mhz = np.fft.rfftfreq(2 * noise.samples, period_ns / 1000)
    axis.loglog(frequency_mhz[2:], 2 * noise.power[2:] * period_ns / 1000, color="C0")
    axis.set(xlabel="Frequency [MHz]", ylabel="Noise [input unit² / MHz]")


def plot_scores(
    axis: Any, energy: np.ndarray, score: np.ndarray, cut: tuple[np.ndarray, np.ndarray]
) -> None:
    """Each event's score against its energy, and the cut as (energies, scores)."""
    lowest = -25.0
    shown = np.isfinite(energy) & (energy > 0.5)
    energy, score = energy[shown], np.maximum(score[shown], lowest)
    passed = score >= np.interp(energy, *cut)
    size = float(np.clip(300 / np.sqrt(len(energy) + 1), 1, 12))
    for rows, colour, label in ((passed, "C0", "Accepted"), (~passed, "C1", "Rejected")):
        style = {"color": colour, "linewidths": 0, "rasterized": True, "label": label}
        axis.scatter(energy[rows], score[rows], size, **style)
    ends = np.r_[energy.min(initial=cut[0][0]), cut[0], energy.max(initial=cut[0][-1])]
    axis.plot(ends, np.interp(ends, *cut), color="black", linewidth=1.5, label="Cut")
    axis.set(xscale="log", xlabel="Energy [keV]", ylabel="Score [log odds]", ylim=(lowest - 1, 19))
    axis.legend(loc="upper left", ncols=3, markerscale=6 / size**0.5, columnspacing=0.8)
