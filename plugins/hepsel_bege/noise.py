"""The run's noise: its spectrum, measured underneath the pulses, and new traces drawn from it."""

from dataclasses import dataclass

import numpy as np

from .detector import Detector
from .robust import spread, unexplained_variance
from .shapes import Pulses, clean_pulses, earlier_tails, quiet_fit

MOST_TRACES = 3000
SHAPE_COMPONENTS = 8


@dataclass(frozen=True, eq=False)
class Noise:
    """Stationary Gaussian noise, whose strength may differ from event to event."""

    power: np.ndarray
    """At the frequencies of a transform over two records. White noise has its variance in each."""
    strengths: np.ndarray
    """Equally likely factors on the whole trace."""

    @property
    def samples(self) -> int:
        return len(self.power) - 1

    def covary(self, weights: np.ndarray) -> np.ndarray:
        """The covariance matrix of a record times each row of ``weights``."""
        spectrum = np.fft.rfft(weights, 2 * self.samples)
        return np.fft.irfft(spectrum * self.power)[..., : self.samples]

    def scatter(self, weights: np.ndarray) -> float:
        """The standard deviation of a weighted sum of the samples."""
        return float(np.sqrt(max(weights @ self.covary(weights), 0.0)))

    def before_rounding(self) -> Noise:
        """Without the twelfth of a count squared that rounding to whole numbers will add again."""
        return Noise(np.maximum(self.power - 1 / 12, self.power / 4), self.strengths)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Periodic traces, two records long. Any stretch of one record's length is valid."""
        normal = rng.standard_normal((count, 2 * len(self.power)), np.float32).view(np.complex64)
        normal[:, [0, -1]] *= np.sqrt(2)  # these two frequencies have no imaginary part
        traces = np.fft.irfft(normal * np.sqrt(self.samples * self.power).astype(np.float32))
        return traces * rng.choice(self.strengths, (count, 1)).astype(np.float32)


def noise_under_pulses(pulses: Pulses, detector: Detector) -> Noise:
    """The noise of the smaller clean pulses, once all that a pulse could explain is taken out."""
    clean, odd = clean_pulses(pulses, detector)
    explained = [np.ones(detector.samples), detector.template, np.gradient(detector.template)]
    if clean.sum() > 3 * SHAPE_COMPONENTS:
        tallest = pulses[np.flatnonzero(clean)[np.argsort(pulses.height[clean])[-300:]]]
        changes = (tallest.traces / tallest.height[:, None] - detector.template) * ~detector.quiet
        explained.extend(np.linalg.svd(changes, full_matrices=False)[2][:SHAPE_COMPONENTS])
    # Only clean pulses will do: the tail of a slow one would pass for low-frequency noise.
    rows = np.flatnonzero(clean if clean.sum() >= 8 else ~odd | odd.all())
    rows = rows[np.argsort(pulses.height[rows])]
    # In tall pulses, details of the shape would pass for noise too.
    modest = np.sum(pulses.height[rows] < 3 * pulses.height[rows[0]])
    rows = rows[: min(max(len(rows) // 2, modest, 8), MOST_TRACES)]
    least_rms = 1e-5 * np.abs(pulses.height[rows]).mean()
    noise = fit_noise(pulses.traces[rows], np.array(explained), least_rms)
    if len(rows) < 100 or np.mean(earlier_tails(pulses.tail[rows]) > 0) > 0.02:
        return noise
    # The slowest noise shows only as a slope. With no earlier pulses, all of the slope is noise.
    slope, slowest = quiet_fit(detector)[1], np.arange(len(noise.power)) == 1
    missing = unexplained_variance(pulses.tail[rows], noise.scatter(slope))
    per_power = Noise(slowest * 1.0, noise.strengths).scatter(slope) ** 2
    return Noise(noise.power + slowest * missing / per_power, noise.strengths)


def fit_noise(traces: np.ndarray, explained: np.ndarray, least_rms: float) -> Noise:
    """The noise that would leave what ``traces`` leave after a fit with the rows of ``explained``.

    The fit takes noise away too, most of all in the direction of the pulse itself. So the spectrum
    is adjusted until it predicts the residuals' periodogram under the same fit and window.
    """
    samples = traces.shape[1]
    basis = np.linalg.qr(explained.T)[0].T
    window = np.sin(np.pi * (np.arange(samples) + 0.5) / samples)
    residuals = traces - (traces @ basis.T) @ basis
    periodograms = np.abs(np.fft.rfft(residuals * window, 2 * samples)) ** 2
    periodograms += least_rms**2 * samples / 2
    observed, strengths = _typical(periodograms)

    overlap = np.fft.irfft(np.abs(np.fft.rfft(window, 2 * samples)) ** 2)
    basis_spectra = np.fft.rfft(basis * window, 2 * samples)
    # Few traces cannot resolve single frequencies, so their corrections are smoothed further.
    lags = np.minimum(np.arange(2 * samples), np.arange(2 * samples, 0, -1)) / samples
    smoothing = overlap / overlap[0] * np.exp(-((lags * 60 / len(traces)) ** 2))
    noise = Noise(np.fft.rfft(np.fft.irfft(observed) * smoothing).real / overlap[0], strengths)
    for _ in range(40):
        covaried = noise.covary(basis)
        cross = np.fft.rfft(covaried * window, 2 * samples)
        taken = (covaried @ basis.T) @ basis_spectra - 2 * cross
        expected = np.fft.rfft(np.fft.irfft(noise.power) * overlap).real
        expected += (taken * basis_spectra.conj()).real.sum(axis=0)
        ratio = np.clip(observed / np.maximum(expected, 1e-6 * observed), 0.1, 10)
        correction = np.fft.rfft(np.fft.irfft(ratio) * smoothing).real
        power = np.abs(noise.power * correction)
        # Under two cycles a record the fit leaves little to see. Noise does not fall off there.
        power[:4] = np.maximum(power[:4], power[3:6].mean())
        noise = Noise(power, strengths)
    return noise


def _typical(periodograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean periodogram without the disturbed traces, and the spread of the noise's strength."""
    relative = periodograms / np.median(periodograms, axis=0)
    upper = relative[:, relative.shape[1] // 16 :]
    strength = upper.mean(axis=1)
    slow = relative[:, : min(40, relative.shape[1] // 4)].mean(axis=1) / strength
    kept = (slow <= 3 * np.median(slow)) & (strength <= 9 * np.median(strength))
    mean = periodograms[kept].mean(axis=0)

    # Two halves of the band share a real change of strength, but not their statistical scatter.
    low, high = (np.log(half.mean(axis=1)) for half in np.array_split(upper[kept], 2, axis=1))
    both = (low + high) / 2
    real_share = max(1 - spread((low - high) / 2) ** 2 / max(both.var(), 1e-12), 0.0)
    variances = np.exp(np.sqrt(real_share) * np.quantile(both, (np.arange(32) + 0.5) / 32))
    return mean, np.sqrt(variances / variances.mean())
