"""The histograms of an analysis: booking, filling, adding, and spectra.root."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uproot

from .config import Config, HistogramSpec
from .errors import HepselError
from .stage import Columns

Histograms = dict[str, hist.Hist]


def _booked(config: Config) -> Iterator[tuple[str, HistogramSpec]]:
    if config.spectrum:
        yield "", config.spectrum
    for name, spec in config.histograms.items():
        yield f"{name}/", spec


def histogram_columns(config: Config) -> list[str]:
    """The columns that filling reads."""
    return [*(spec.column for _, spec in _booked(config)), *filter(None, [config.weight])]


def book(config: Config) -> Histograms:
    """Empty histograms by their path in spectra.root."""
    histograms = {}
    parts = [f"{s}/{part}" for s in config.strategy_names for part in ("accepted", "rejected")]
    for prefix, spec in _booked(config):
        axis = hist.axis.Regular(spec.bins, spec.low, spec.high, label=spec.label or spec.column)
        storage = hist.storage.Weight() if config.weight else hist.storage.Double()
        for part in ("total", *parts):
            histograms[prefix + part] = hist.Hist(axis, storage=storage)
    return histograms


def fill(histograms: Histograms, config: Config, chunk: Columns) -> None:
    """Add the chunk's good events. A column with several values an event fills each of them."""
    good = chunk["status"] == 0
    selections = {"total": good}
    for strategy in config.strategy_names:
        passed = chunk[f"pass_{strategy}"]
        selections |= {f"{strategy}/accepted": passed, f"{strategy}/rejected": good & ~passed}
    if config.weight and not np.isfinite(np.asarray(chunk[config.weight])[good]).all():
        raise HepselError(f"Some weights in `{config.weight}` are not finite. Veto those events.")
    for prefix, spec in _booked(config):
        values, events = _flattened(chunk[spec.column])
        weights = np.asarray(chunk[config.weight])[events] if config.weight else None
        for part, selected in selections.items():
            rows = selected[events]
            weight = None if weights is None else weights[rows]
            histograms[prefix + part].fill(values[rows], weight=weight)


def _flattened(column: Any) -> tuple[np.ndarray, Any]:
    """The values, and an index of the event that each belongs to."""
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return column, slice(None)
    import awkward as ak

    values, events = ak.broadcast_arrays(ak.from_regular(column, axis=None), np.arange(len(column)))
    present = ~ak.to_numpy(ak.is_none(ak.ravel(values)))
    return ak.to_numpy(ak.ravel(values)[present]), ak.to_numpy(ak.ravel(events)[present])


def add(total: Histograms, part: Histograms) -> None:
    """Add ``part`` to ``total`` in place."""
    for name, histogram in total.items():
        # Through the view, since `+=` would mark the variances as unknown.
        histogram.view(flow=True)[...] = (histogram + part[name]).view(flow=True)


def injection_counts(injected: Mapping[str, Any], config: Config) -> Histograms:
    """Efficiency as two counts, whose ratio is still right after ``hadd``."""
    histograms: Histograms = {}
    for strategy in config.strategy_names:
        if (passed := injected.get(f"pass_{strategy}")) is not None:
            good = injected["injected_kind"] == 0
            label = config.spectrum.label if config.spectrum else ""
            for part, rows in (("injected", good), ("injected_accepted", good & passed)):
                counts = hist.Hist(hist.axis.Variable(injected["edges"], label=label))
                histograms[f"{strategy}/{part}"] = counts.fill(injected["injected_energy"][rows])
    return histograms


def write_histograms(path: Path, histograms: Histograms) -> None:
    """Write each as a TH1D whose title is its path."""
    with uproot.recreate(path.open("w+b")) as file:
        for name, histogram in histograms.items():
            titled = histogram.copy()
            titled.title = name.replace("/", " ")
            file[name] = titled


def read_histograms(path: Path, weighted: bool) -> Histograms:
    """The inverse of ``write_histograms``."""
    histograms = {}
    try:
        with uproot.open(path) as file:
            for name, stored in file.items(filter_classname="TH1D", cycle=False):
                read = stored.to_hist()
                storage = hist.storage.Weight() if weighted else hist.storage.Double()
                histograms[name] = histogram = hist.Hist(_axis(stored), storage=storage)
                content = [read.values(flow=True), read.variances(flow=True)]
                # Through the view, since assignment would mark the variances as unknown.
                histogram.view(flow=True)[...] = np.stack(content, -1) if weighted else content[0]
    except Exception as error:
        raise HepselError(f"{path} is missing or damaged. Run its analysis again.") from error
    return histograms


def _axis(stored: Any) -> Any:
    """Axis names do not survive in a TH1D, and those that uproot invents would not add up."""
    axis = stored.member("fXaxis")
    label = axis.member("fTitle")
    if len(axis.member("fXbins")):
        return hist.axis.Variable(axis.edges(), label=label)
    return hist.axis.Regular(len(axis), axis.low, axis.high, label=label)
