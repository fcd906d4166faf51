"""Notices when a file's records no longer look like those that a model learned from.

Each test allows for the statistical scatter of the events that it is given, so a tiny file can
only fail on a large change. None depends on the spectrum, the gain or the share of anomalies.
"""

import numpy as np

from hepsel import ModelMismatch

from .detector import Detector
from .robust import peak, spread
from .shapes import edge_steps, spaced, take_apart
from .survey import are_whole_numbers, find_pulses

RETRAIN = "Train a new model on such files with `hepsel analyse`."
NOISE_TOLERANCES = {"sample-to-sample noise": 0.08, "baseline noise": 0.08, "slow noise": 0.15}
SLOW_BLOCKS = 16
DECAY_TOLERANCE = 0.005
"""The change, as a share of its height, that a pulse's tail may make over one record."""
TALL_SIGMAS = 80
FEWEST_TALL = 20
SMALLEST_RESCALING = 0.02

Signs = dict[str, list[float]]
"""For each sign, its typical value, its scatter among events and how many events gave it."""


def check_format(lengths: np.ndarray, records: np.ndarray, detector: Detector) -> None:
    """Refuse another record length, unit or polarity."""
    lengths = lengths[lengths > 0]
    if len(lengths) and np.mean(lengths == detector.samples) < 0.5:
        raise ModelMismatch(
            f"The record length changed: these waveforms have {np.bincount(lengths).argmax()} "
            f"samples, and the model was trained on {detector.samples}. {RETRAIN}"
        )
    if not len(records):
        return
    changes = []
    whole_numbers = detector.whole_numbers
    if are_whole_numbers(records) != whole_numbers:
        units = ["fractional values, such as volts", "whole numbers, such as ADC counts"]
        changes.append(
            f"The units changed: the samples are {units[not whole_numbers]}, and the model was "
            f"trained on {units[whole_numbers]}."
        )
    found = find_pulses(records)
    if found and len(found[0]) >= 3 and found[1] != detector.polarity:
        ways = {1: "up", -1: "down"}
        changes.append(
            f"The polarity changed: these pulses go {ways[found[1]]}, and the model's go "
            f"{ways[detector.polarity]}."
        )
    elif found and len(found[0]) >= 10 and not _near(found[2], detector):
        changes.append(
            f"The trigger position changed: these pulses rise near sample {found[2]}, and the "
            f"model's at {detector.edge_sample}."
        )
    if changes:
        raise ModelMismatch(" ".join([*changes, RETRAIN]))


def vital_signs(records: np.ndarray, detector: Detector, most: int = 200) -> Signs:
    """The noise, and the timing and shape of the tall pulses, each from at most so many events."""
    some, tail = records[spaced(np.arange(len(records)), most)], detector.settled_sample
    baseline, late = (
        np.subtract(part, part[:, :1], dtype=np.float32)
        for part in (
            some[:, : max(detector.baseline_samples, 4)],
            some[:, (3 * tail + detector.samples) // 4 :],
        )
    )
    # Means over blocks leave out the white noise, which would hide a change in the slow part.
    width = max(late.shape[1] // SLOW_BLOCKS, 1)
    blocks = late[:, late.shape[1] % width :].reshape(len(late), -1, width).mean(axis=2)
    levels = np.diff(baseline).std(axis=1), _detrended(baseline, 1), _detrended(blocks, 2)
    # Anomalies only add to the scatter, so the quieter records show the noise.
    quieter = np.linspace(0.05, 0.35, 7)
    signs = {
        name: [float(np.quantile(rms, quieter).mean()), float(spread(rms)), len(rms)]
        for name, rms in zip(NOISE_TOLERANCES, levels, strict=True)
    }
    bar = max(TALL_SIGMAS * detector.noise_rms, 1e-30)
    steps = np.subtract(records[:, tail], records[:, detector.baseline_samples], dtype=float)
    candidates = spaced(np.flatnonzero(detector.polarity * steps > bar), most)
    if len(candidates) < FEWEST_TALL:
        return signs
    pulses = take_apart(records[candidates], detector)
    tall = pulses[pulses.height > bar / 2]
    if len(tall) >= FEWEST_TALL:
        sharpness = edge_steps(tall.traces, tall.delay, detector) / tall.height
        centre, sigma = peak(sharpness)
        typical = tall[np.abs(sharpness - centre) <= 2.5 * sigma]
        level = typical.at_rest()
        signs["sharpness"] = [centre, sigma, len(typical)]
        signs["delay"] = [*peak(typical.delay), len(typical)]
        signs["decay"] = [*peak(level.tail / level.height), len(level)]
        # What the noise alone does to the sharpness of such pulses.
        signs["blur"] = [detector.noise_rms / float(np.median(typical.height)), 0.0, len(tall)]
    return signs


def gain_ratio(signs: Signs, trained: Signs) -> float:
    """The factor by which a new gain has scaled all of the noise; 1 if that is not what changed."""
    (now, scatter, count), (then, _, _) = (
        np.transpose([found[name] for name in NOISE_TOLERANCES]) for found in (signs, trained)
    )
    ratio = float(now[0] / max(then[0], 1e-30))
    allowed = now * np.array([*NOISE_TOLERANCES.values()]) / 2 + 4 * scatter / np.sqrt(count)
    alike = np.all(np.abs(now - ratio * then) <= allowed) and count[0] >= FEWEST_TALL
    return ratio if alike and abs(ratio - 1) > SMALLEST_RESCALING else 1.0


def check_signs(records: np.ndarray, detector: Detector, trained: Signs) -> None:
    """Refuse a change in the noise, or in the pulses' timing, rise or decay."""
    signs = vital_signs(records, detector)

    def shift(name: str) -> float:
        """The part of a sign's change that chance does not explain."""
        (now, scatter, count), (then, usual, many) = signs[name], trained[name]
        error = 1.3 * np.hypot(max(scatter, usual) / count**0.5, usual / many**0.5)
        return abs(now - then) - 5 * error

    changes = []
    # Under a count, the rounding's scatter depends on where the baseline lies.
    slack = 0.3 if detector.whole_numbers and detector.noise_rms < 1 else 1e-3 * detector.noise_rms
    few = len(records) < FEWEST_TALL  # they may all be anomalies
    for name, tolerance in list(NOISE_TOLERANCES.items())[: 1 if few else None]:
        now, then = signs[name][0], trained[name][0]
        allowed = (0.7 if now < then else 30.0) if few else tolerance
        if shift(name) > allowed * then + slack:
            if 1 / 3 < (ratio := gain_ratio(signs, trained)) < 3 and ratio != 1:
                raise ModelMismatch(
                    f"The gain or the noise changed: all of the noise is {ratio:.2f} times what it "
                    "was. For a new gain, run `hepsel apply --recalibrate`. For new noise, train "
                    "a new model with `hepsel analyse`."
                )
            what = "noise" if then / 3 < now < 3 * then else "noise, or the units,"
            changes.append(f"The {what} changed: the {name} is {now:.3g}, and was {then:.3g}.")
            break
    if "sharpness" in signs and "sharpness" in trained:
        (now, scatter, count), (then, usual, _) = signs["sharpness"], trained["sharpness"]
        # Anomalies spread widely. Only a narrow peak in a new place shows a new detector response.
        narrow = scatter < 2.5 * np.hypot(usual, signs["blur"][0]) and count > signs["blur"][2] / 3
        narrow &= count >= FEWEST_TALL
        if narrow and shift("sharpness") > max(usual, 0.01 * then):
            changes.append(
                f"The pulse shape changed: the edge is {abs(now / then - 1):.0%} "
                f"{'steeper' if now > then else 'flatter'}. Is the sampling period still "
                f"{detector.period_ns:g} ns?"
            )
        elif narrow and shift("decay") > DECAY_TOLERANCE:
            faster = signs["decay"][0] > trained["decay"][0]
            changes.append(
                f"The pulse shape changed: the tail decays {'faster' if faster else 'more slowly'} "
                f"than in {detector.decay_ns / 1000:.3g} µs."
            )
        elif narrow and shift("delay") > max(trained["delay"][1], 0.05 * detector.rise_samples, 1):
            moved = signs["delay"][0] - trained["delay"][0]
            changes.append(f"The trigger position changed, by {moved:+.0f} samples.")
    if changes:
        raise ModelMismatch(" ".join([*changes, RETRAIN]))


def _near(edge: int, detector: Detector) -> bool:
    """Whether a coarse edge position is one that slow or small pulses could have."""
    allowed = 2 * detector.rise_samples + 4 * detector.edge_spread_samples + detector.samples / 64
    return abs(edge - detector.edge_sample) <= allowed


def _detrended(segments: np.ndarray, degree: int) -> np.ndarray:
    """The scatter of each segment about a polynomial."""
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, segments.shape[1]), degree + 1))[0]
    basis = basis.astype(segments.dtype)
    rest = segments - segments @ basis @ basis.T
    return np.sqrt(np.einsum("ij,ij->i", rest, rest) / segments.shape[1])
