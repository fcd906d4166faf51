"""The curves that are drawn for a waveform, in the input's own unit and over microseconds."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepsel import Denoiser, Model

from ..detector import Detector
from ..paper.features import Features
from ..paper.trapezoid import Trapezoid, odd_length, savgol_weights
from ..profile import Profile
from ..timing import delayed, locate_edges

MOST_POINTS = 4096
_RISES_BEFORE_EDGE, _RISES_AFTER_EDGE = 2.5, 3.5

Curve = dict[str, Any]


def curve(name: str, start: float, step: float, values: np.ndarray) -> Curve:
    """Evenly spaced values as base64 float32. Long ones keep each stretch's two extremes."""
    if len(values) > MOST_POINTS:
        stretch = -(-2 * len(values) // MOST_POINTS)
        starts = np.arange(0, len(values), stretch)
        extremes = [np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
        values, step = np.stack(extremes, axis=1).ravel(), step * stretch / 2
    packed = base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()
    return {"name": name, "start": float(start), "step": float(step), "values": packed}


def expected_pulse(record: np.ndarray, detector: Detector) -> np.ndarray:
    """The template at this record's height and time, on its baseline.

    Only samples next to the edge are matched, so that pile-up stands out and does not pull it.
    """
    near = max(round(2 * detector.rise_samples), 4)
    before = slice(max(detector.baseline_samples - near, 0), detector.baseline_samples)
    settled = min(detector.settled_sample, detector.samples - 1)
    after = slice(settled, settled + near)
    # A raised baseline is the tail of an earlier pulse.
    fading = np.exp(-np.arange(detector.samples) / detector.decay_samples)
    raised = (record[before].mean() - detector.baseline_level) / fading[before].mean()
    baseline = detector.baseline_level + raised * fading

    pulses = np.array([detector.polarity * (record - baseline), detector.template], np.float32)
    reach = round(max(4 * detector.edge_spread_samples, detector.rise_samples / 4, 2))
    edges = locate_edges(pulses, detector.edge_sample, reach, detector.edge_width)
    (shape,) = delayed(pulses[1:], edges[:1] - edges[1:])
    return baseline + shape * (record - baseline)[after].mean() / shape[after].mean()


class Traces:
    """Draws on whatever the model has: any number of denoisers, or not even a profile."""

    def __init__(self, model: Model) -> None:
        self._model = model
        profile, trapezoid = model.stage(Profile), model.stage(Trapezoid)
        self.detector: Detector | None = profile.detector if profile else None
        self._windows = trapezoid.windows if trapezoid else None
        for name in {*model.config.strategy_names, *model.config.stages}:
            model.stage(name)  # The plan holds only the steps that were asked for.
        steps = list(model.plan.steps.values()) if trapezoid else []
        self._denoisers = {s.name: s.outputs for s in steps if isinstance(s.stage, Denoiser)}
        self._features = [c for s in steps if isinstance(s.stage, Features) for c in s.gives]

    def describe(self, records: Sequence[np.ndarray]) -> list[dict[str, Any]]:
        """For each record, ``panels`` of curves and the paper's ``features``."""
        detector = self.detector
        step = detector.period_ns / 1e3 if detector else 1
        described: list[dict[str, Any]] = [
            {"panels": {"record": [curve("raw", 0, step, record)]}, "features": {}}
            for record in records
        ]
        whole = [
            index
            for index, record in enumerate(records)
            if detector and len(record) == detector.samples and np.isfinite(record).all()
        ]
        if detector and whole:
            computed = self._computed(np.array([records[index] for index in whole]))
            for place, index in enumerate(whole):
                columns = {name: values[place] for name, values in computed.items()}
                described[index] = {
                    "panels": self._panels(records[index].astype(float), detector, columns),
                    "features": {name: columns[name] for name in self._features},
                }
        return described

    def _computed(self, records: np.ndarray) -> dict[str, Any]:
        if not self._denoisers:
            return {}
        names = [column for outputs in self._denoisers.values() for column in outputs.values()]
        names += ["amplitude_trapezoid", *self._features]
        return self._model.transform({"waveform": records}, names)

    def _panels(
        self, record: np.ndarray, detector: Detector, columns: Mapping[str, Any]
    ) -> dict[str, list[Curve]]:
        step, rise, windows = detector.period_ns / 1e3, max(detector.rise_samples, 4), self._windows
        first = max(round(detector.edge_sample - _RISES_BEFORE_EDGE * rise), 0)
        near = slice(first, round(detector.edge_sample + _RISES_AFTER_EDGE * rise))
        weights = savgol_weights(windows.derivative if windows else odd_length(rise / 2), 1)

        def slope(samples: np.ndarray) -> np.ndarray:
            padded = np.pad(samples - samples[0], len(weights) // 2, mode="edge")
            return np.correlate(padded, weights) * detector.polarity / detector.period_ns

        lines = {"raw": record, "template": expected_pulse(record, detector)}
        slopes = {name: slope(samples) for name, samples in lines.items()}
        panels = {
            "record": [curve(name, 0, step, samples) for name, samples in lines.items()],
            "edge": [curve(name, first * step, step, v[near]) for name, v in lines.items()],
            "derivative": [curve(name, first * step, step, v[near]) for name, v in slopes.items()],
        }
        if windows is None:
            return panels

        # A denoiser sees normalised bins, which are put back on the record's own scale here.
        middles = windows.times_ns / detector.period_ns - 0.5
        shown = (middles >= near.start) & (middles < near.stop)
        level = record[windows.start : windows.start + windows.baseline].mean()
        steepest = np.abs(np.interp(np.ceil(middles), np.arange(len(record)), slopes["raw"])).max()
        for name, outputs in self._denoisers.items() if shown.any() else ():
            height = detector.polarity * columns["amplitude_trapezoid"]
            cleaned = {
                "edge": level + height * columns[outputs["denoised"]],
                "derivative": steepest * columns[outputs["denoised_derivative"]],
            }
            for panel, values in cleaned.items():
                times = (middles[shown][0] * step, windows.bin_width * step)
                panels[panel].append(curve(f"denoised ({name})", *times, values[shown]))
        return panels
