"""The default energy estimator: the least noisy weighted sum that no pulse shape can change."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from hepsel import Artifact, Columns, ModelMismatch, Processor

from .detector import Detector
from .noise import Noise
from .profile import Profile
from .robust import line, peak, spread
from .shapes import clean_pulses, spaced, take_apart
from .timing import crossing

if TYPE_CHECKING:
    from hepsel import Sample

_KNOTS = 48
_SURVEY_SAMPLES = 4_000_000
_FEWEST_CLEAN = 30
_SLOPE_SIGMAS = 4.0
_NARROWING_SIGMAS = 4.5
_TUNED_AT_SIGMAS = 120
"""The height, in units of its noise, at which the narrow filter is the best there is."""
_BIAS_WEIGHT = 5.0
"""How much more a bias from the trigger's walk counts than noise of the same size."""
_FADED_AT_SIGMAS = 300
"""Above this height multi-site pulses are common, and only the wide flat top holds them."""
_BEND_SIGMAS = 8.0
_BEND_SHARE = 1e-3
"""The bend, as a share of the height, that a preamplifier may give to any pulse."""


def flat_top(detector: Detector) -> tuple[int, int]:
    """The samples within which charge counts fully, whenever it arrives.

    It is wider than a typical pulse, for multi-site ones, as far as the record has room.
    """
    before = min(detector.rise_samples, 0.1 * detector.baseline_samples)
    after = min(detector.rise_samples, 0.1 * (detector.samples - detector.settled_sample))
    return detector.baseline_samples - int(before), detector.settled_sample + int(after)


def narrow_top(detector: Detector) -> tuple[int, int]:
    """The samples within which most of a single site's charge arrives, wherever the trigger is."""
    crest = int(np.argmax(detector.template >= 0.97))
    margin = 2 * detector.edge_spread_samples + 0.3 * detector.rise_samples + 1
    start, stop = flat_top(detector)
    onset = crossing(detector.template, 0.25, crest)
    return max(int(onset - margin), start), min(int(crest + margin), stop)


def design_filters(
    detector: Detector, noise: Noise, top: tuple[int, int], changes: np.ndarray | None = None
) -> np.ndarray:
    """Weights, shape (3, samples), for a record's height, level and earlier tail.

    Each is blind to the other two, and has the least noise of all that are zero across the flat
    top once the preamplifier's decay is undone (the pole-zero correction). The rows of
    ``changes``, which are departures from the template, count as noise too.
    """
    start, stop = top
    index = np.arange(detector.samples)
    crowded_at_ends = (1 - np.cos(np.linspace(0, np.pi, _KNOTS))) / 2
    tents = []
    for first, last in ((0, start - 1), (stop, detector.samples - 1)):
        knots = np.unique(np.rint(first + (last - first) * crowded_at_ends))
        tents += [np.interp(index, knots, unit, left=0, right=0) for unit in np.eye(len(knots))]
    basis = np.array(tents)
    later = np.cumsum(basis[:, ::-1], axis=1)[:, ::-1] - basis
    basis -= np.expm1(-1 / detector.decay_samples) * later

    parts = np.array([detector.template, np.ones(detector.samples), detector.tail]) @ basis.T
    covariance = basis @ noise.covary(basis).T
    if changes is not None:
        covariance += (basis @ changes.T) @ (changes @ basis.T)
    weighted = np.linalg.solve(covariance, parts.T)
    return detector.polarity * np.linalg.solve(parts @ weighted, weighted.T) @ basis


def bend_filters(detector: Detector, noise: Noise) -> np.ndarray:
    """Two weighted sums that are standard normal unless something disturbs the pulse's tail."""
    stop = flat_top(detector)[1]
    time = np.linspace(-1, 1, detector.samples - stop)
    shapes = np.array([np.ones(len(time)), detector.tail[stop:], time**2, time**3])
    bends = np.pad(np.linalg.qr(shapes.T)[0].T[2:], ((0, 0), (stop, 0)))
    return np.array([bend / noise.scatter(bend) for bend in bends])


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def filter_records(
    records: np.ndarray, weights: np.ndarray, offsets: np.ndarray, tolerances: np.ndarray
) -> np.ndarray:
    """Rows of the amplitude, and of the slope's correction as a share of its tolerance.

    ``weights`` give the height, two corrections that take noise out of it, and two bends. The
    first correction undoes the fit of the slope. It is made if noise explains that slope, or if
    the tail is bent, as by a second pulse. The second narrows the flat top. It is made if noise
    explains it, and fades for tall pulses, whose shapes matter more than the noise does.

    The sums are taken from each record's first sample. Each row of ``offsets`` has that sample's
    own weight in a correction, and a constant.
    """
    weights, sums = weights.copy(), np.empty((6, len(records)), np.float32)  # a copy is aligned
    for event in range(len(records)):
        first = np.float32(records[event, 0])
        height = slope = narrowing = bow = wave = np.float32(0)
        for i in range(records.shape[1]):
            value = np.float32(records[event, i]) - first
            height += value * weights[0, i]
            slope += value * weights[1, i]
            narrowing += value * weights[2, i]
            bow += value * weights[3, i]
            wave += value * weights[4, i]
        sums[0, event], sums[1, event], sums[2, event] = first, height, slope
        sums[3, event], sums[4, event], sums[5, event] = narrowing, bow, wave

    # In a loop of their own, the divisions of several events run at once.
    results = np.empty((2, len(records)), np.float32)
    slope_limit, bend_per_height, narrowing_noise, narrowing_per_height = tolerances
    for event in range(len(records)):
        first, height, slope = sums[0, event], sums[1, event], sums[2, event]
        narrowing, bow, wave = sums[3, event], sums[4, event], sums[5, event]
        unsloped = slope + first * offsets[0, 0] + offsets[0, 1]
        narrowed = narrowing + first * offsets[1, 0] + offsets[1, 1]
        bend = (bow**2 + wave**2) / (_BEND_SIGMAS + abs(height) * bend_per_height) ** 2
        level = 1 / (1 + (unsloped / slope_limit) ** 6)
        amplitude = height + unsloped * (1 - (1 - level) / (1 + bend**4))
        variance = narrowing_noise**2 + (amplitude * narrowing_per_height) ** 2
        usual = 1 / (1 + (narrowed**2 / variance / _NARROWING_SIGMAS**2) ** 4)
        results[0, event] = amplitude + narrowed * level * usual * narrowing_noise**2 / variance
        results[1, event] = unsloped / slope_limit
    return results


class OptimalFilter(Processor):
    """The pulse height from a noise-weighted filter with pole-zero correction and a flat top.

    It is read at a fixed time, so small pulses are not biased upward. The baseline's slope is
    fitted in each record, which costs resolution. That is won back wherever the slope is the one
    expected from the baseline's level, as it is on the tail of an earlier pulse. Small pulses get
    a narrower flat top, which leaves more samples to average the noise over.
    """

    name = "optimal_filter"
    needs = ("record",)
    uses = (Profile,)
    gives = ("amplitude",)
    recalibrates = True

    def train(self, sample: Sample) -> Artifact:
        profile = self.upstream(Profile)
        detector, noise = profile.detector, profile.noise
        rows = spaced(
            np.flatnonzero(~sample.held_apart), max(_SURVEY_SAMPLES // noise.samples, 1000)
        )
        records = sample["record"][rows].astype(float)
        pulses = take_apart(records, detector)
        clean = clean_pulses(pulses, detector)[0]
        wide, narrow = flat_top(detector), narrow_top(detector)
        filters = design_filters(detector, noise, wide)
        height = filters[0]
        unsloping, constant, slope_sigma = _without_slope(filters, records, clean, detector, noise)

        narrowing, narrowing_constant, narrowing_per_height = np.zeros(noise.samples), 0.0, 0.0
        if clean.sum() >= _FEWEST_CLEAN:
            tall = pulses[clean & (pulses.height >= np.median(pulses.height[clean]))]
            changes = tall.traces / tall.height[:, None] - detector.template
            changes *= _TUNED_AT_SIGMAS * noise.scatter(height + unsloping) / np.sqrt(len(tall))
            changes = np.vstack([changes, _BIAS_WEIGHT * profile.walk.changes(detector.template)])
            filters = design_filters(detector, noise, narrow, changes)
            other, other_constant, _ = _without_slope(filters, records, clean, detector, noise)
            narrowing = filters[0] + other - height - unsloping
            narrowing_constant = other_constant - constant
            heights = records[clean] @ (height + unsloping) + constant
            shares = (records[clean] @ narrowing + narrowing_constant) / heights
            # Clean pulses must get the same amplitude, on average, from either flat top.
            usual = float(np.median(shares))
            narrowing -= usual * (height + unsloping)
            narrowing_constant -= usual * constant
            narrowing_per_height = max(
                float(spread(shares[heights >= np.quantile(heights, 0.9)])),
                noise.scatter(narrowing) / noise.scatter(height + unsloping) / _FADED_AT_SIGMAS,
            )
        bends = bend_filters(detector, noise)
        tolerances = (
            _SLOPE_SIGMAS * slope_sigma,
            _BEND_SHARE * np.abs(bends).sum(axis=1).max(),
            noise.scatter(narrowing),
            narrowing_per_height,
        )
        return {
            "weights": np.array([height, unsloping, narrowing, *bends], np.float32),
            "offsets": np.array(
                [[unsloping.sum(), constant], [narrowing.sum(), narrowing_constant]]
            ),
            "tolerances": np.maximum(tolerances, 1e-15),
            "follows_level": bool(abs(unsloping.sum()) > 1e-6),
            "summary": {
                "flat_top_ns": (wide[1] - wide[0]) * detector.period_ns,
                "narrow_top_ns": (narrow[1] - narrow[0]) * detector.period_ns,
                "amplitude_noise": noise.scatter(height + unsloping + narrowing),
            },
        }

    def transform(self, chunk: Columns) -> Columns:
        return {"amplitude": self._filter(chunk["record"])[0]}

    def check(self, events: Columns) -> None:
        """Where the baseline's level tells its slope, a new offset would shift every energy."""
        if not self.learned["follows_level"]:
            return
        sigmas = _SLOPE_SIGMAS * self._filter(events["record"])[1, events["status"] == 0]
        if len(sigmas) >= 100 and abs(peak(sigmas)[0]) > 0.5 + 10 / len(sigmas) ** 0.5:
            raise ModelMismatch(
                "The baseline's level or slope changed, which would shift the energies. "
                "Run `hepsel apply --recalibrate` on these data."
            )

    def _filter(self, records: np.ndarray) -> np.ndarray:
        learned = self.learned
        return filter_records(
            records, learned["weights"], learned["offsets"], learned["tolerances"]
        )


def _without_slope(
    filters: np.ndarray, records: np.ndarray, clean: np.ndarray, detector: Detector, noise: Noise
) -> tuple[np.ndarray, float, float]:
    """The weights, constant and scatter of the correction to the height which assumes that the
    slope is the one that the baseline's level predicts."""
    height, level, tail = filters
    heights, levels, tails = filters @ records.T
    surprise = tail - _tail_per_level(levels, tails, detector) * level
    # Any error in the template's decay leaves a slope in proportion to the height.
    rows = clean if clean.sum() >= _FEWEST_CLEAN else slice(None)
    centre, per_height, sigma, centre_error = line(heights[rows], records[rows] @ surprise)
    if abs(centre) < 4 * centre_error:  # its statistical error would offset every amplitude
        centre, per_height = (
            0.0,
            per_height + centre / np.average(heights[rows], weights=abs(heights[rows])),
        )
    surprise -= per_height * height

    noise_sigma = noise.scatter(surprise)
    sigma = max(sigma, 0.7 * noise_sigma)
    # Where slopes scatter far more than the noise explains, they are real and must be fitted.
    gain = -(height @ noise.covary(surprise)) / max(noise_sigma**2, sigma**2 / 2)
    return gain * surprise, -gain * centre, abs(gain) * sigma


def _tail_per_level(levels: np.ndarray, tails: np.ndarray, detector: Detector) -> float:
    """How much steeper a raised baseline falls; 0 if no earlier pulses raise it."""
    rest, (flat, sigma) = peak(levels)[0], peak(tails)
    expected = detector.samples / detector.decay_samples
    raised = (levels - rest) * expected > 5 * sigma
    ratios = (tails[raised] - flat) / (levels[raised] - rest)
    ratios = ratios[np.abs(ratios / expected - 1) < 0.5]
    return float(np.median(ratios)) if len(ratios) >= max(5, 0.01 * len(levels)) else 0.0
