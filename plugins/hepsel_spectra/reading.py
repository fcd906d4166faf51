"""Read a spectrum: a hepsel output, a ROOT histogram, an ORTEC .Spe file or a text table."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from hist import Hist, axis

import hepsel
from hepsel import HepselError

from .spe import read_spe
from .table_spectrum import keV_per_unit, read_table_spectrum

MOST_BINS = 1 << 20
ENERGY_LABEL, CHANNEL_LABEL = "Energy [keV]", "Channel"


def read_spectrum(path: str | Path, column: str | None = None) -> Hist:
    """One spectrum. ``column`` names a table's column or a ROOT file's histogram.

    The axis is labelled "Energy [keV]" or "Channel". A hepsel output gives the events that its
    default strategy accepts.
    """
    path = Path(path)
    if not path.exists():
        raise HepselError(f"{path} does not exist. Check the name.")
    if path.is_dir() or (path.name == "spectra.root" and (path.parent / "summary.json").exists()):
        return _from_result(path if path.is_dir() else path.parent, column)
    if path.suffix.lower() == ".root":
        return _from_root(path, column)
    if path.suffix.lower() == ".spe":
        if column:
            raise HepselError(f"{path} holds one spectrum. Leave out --column.")
        edges, counts, in_keV, live_time_s = read_spe(path)
        return _checked(path, edges, counts, in_keV, column=None, live_time_s=live_time_s)
    edges, counts, in_keV, name = read_table_spectrum(path, column)
    return _checked(path, edges, counts, in_keV, column=name)


def as_hist(edges: np.ndarray, counts: np.ndarray, in_keV: bool = True, **about: Any) -> Hist:
    """Counts as a histogram, with a regular axis where the edges allow it."""
    label, widths = ENERGY_LABEL if in_keV else CHANNEL_LABEL, np.diff(edges)
    bins: Any = axis.Variable(edges, label=label)
    if np.ptp(widths) < 1e-7 * widths[0]:
        bins = axis.Regular(len(widths), edges[0], edges[-1], label=label)
    return Hist(bins, data=counts, metadata=about)


def _checked(path: Path, edges: np.ndarray, counts: np.ndarray, in_keV: bool, **about: Any) -> Hist:
    if len(counts) > MOST_BINS:
        raise HepselError(f"{path} has more than {MOST_BINS:,} bins. Rebin it.")
    if not np.all(np.diff(edges) > 0) or not np.all(np.isfinite(edges)):
        raise HepselError(f"{path} has energies that do not rise. Correct its energy scale.")
    if not np.all(valid := np.isfinite(counts) & (counts >= 0)):
        raise HepselError(
            f"{path} has {counts[~valid][0]:g} counts in the bin from {edges[:-1][~valid][0]:g}. "
            "Give the counts as recorded, with no background subtracted."
        )
    return as_hist(edges, counts, in_keV, **about)


def _from_result(folder: Path, column: str | None) -> Hist:
    result = hepsel.Result(folder)
    name = column or result.default_strategy or "total"
    name = f"{name}/accepted" if name in result.strategies else name
    found = result.histogram(name)
    return _checked(
        folder,
        found.axes[0].edges,
        found.values(),
        "keV" in found.axes[0].label,
        column=name,
        live_time_s=result.summary.get("live_time_s"),
        blinded_keV=result.config.blind,
    )


def _from_root(path: Path, column: str | None) -> Hist:
    import uproot

    try:
        with uproot.open(path) as file:
            names = file.keys(filter_classname="TH1*", cycle=False)
            name = column or (names[0] if len(names) == 1 else None)
            if name in names:
                found = file[name]
                edges, counts = found.axis().edges(), found.values().astype(float)
                title, variances = found.axis().member("fTitle"), found.variances()
    except Exception as error:  # uproot has no one error for a damaged file
        raise HepselError(f"{path} is damaged or is not a ROOT file. Copy it again.") from error
    if not names:
        raise HepselError(f"{path} has no 1D histogram. For waveforms, use `hepsel analyse`.")
    if name not in names:
        cause = f"has no histogram `{column}`" if column else "has several histograms"
        raise HepselError(f"{path} {cause}. Choose with --column: {', '.join(names[:40])}.")
    factor = keV_per_unit(re.sub(r"#\w+", "", title))
    weighted = not np.allclose(variances, counts, rtol=1e-4)
    scaled = edges * (factor or 1)
    return _checked(path, scaled, counts, bool(factor), column=name, weighted=weighted)
