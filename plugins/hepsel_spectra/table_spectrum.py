"""A spectrum in a text table: which columns are the bins, and which the counts."""

import re
from pathlib import Path

import numpy as np

from hepsel import HepselError
from hepsel.inputs import TextTable, read_table

_LOW = {"low", "lo", "lower", "min", "left", "from", "start", "elow", "emin", "xlow", "xmin"}
_HIGH = {"high", "hi", "upper", "up", "max", "right", "to", "end", "stop", "ehigh", "emax", "xhigh"}
_CHANNEL = {"channel", "channels", "chan", "ch", "chn", "adc", "bin", "index", "x", "amplitude"}
_ERROR = {"error", "errors", "err", "uncertainty", "unc", "sigma"}
_COUNTS = {"counts", "count", "events", "entries", "rate", "per"}
_KEV_PER_UNIT = {"kev": 1.0, "kevee": 1.0, "mev": 1e3, "ev": 1e-3}


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?i:(?=kev|mev))", " ", name)
    return set(re.findall(r"[a-z]+", re.sub(r"(?i)(k|m)e v", r"\1ev", spaced).lower()))


def keV_per_unit(label: str) -> float | None:
    """The size of the energy unit in a label, keV if it says only "energy", else None."""
    words = _words(label)
    for unit, factor in _KEV_PER_UNIT.items():
        if unit in words:
            return factor
    return 1.0 if words & {"energy", "e"} and not words & (_CHANNEL - {"bin"}) else None


def read_table_spectrum(path: Path, column: str | None) -> tuple[np.ndarray, np.ndarray, bool, str]:
    """Bin edges, counts, whether the edges are in keV, and the name of the counts' column."""
    table = read_table(path)
    axes, factor, others = (_named_axes if table.has_header else _unnamed_axes)(table)
    name = _counts_column(table, column, others)
    counts = table.numbers(name)
    if not axes:
        return np.arange(len(counts) + 1) - 0.5, counts, False, name
    first = table.numbers(axes[0])
    order = np.argsort(first, kind="stable")
    first, lines = first[order], np.array(table.lines)[order]
    steps = np.diff(first)
    if len(axes) == 2:
        last = table.numbers(axes[1])[order]
        broken = np.abs(first[1:] - last[:-1]) > 0.05 * steps
        edges = _unrounded(np.append(first, last[-1]))
    elif len(first) < 2:
        raise HepselError(f"{path} has one row, so no bin width. Give low_keV and high_keV.")
    else:
        broken = (steps <= 0) | (
            steps > 1.8 * np.minimum(np.r_[steps[1:], np.inf], np.r_[np.inf, steps[:-1]])
        )
        first = _unrounded(first)
        padded = np.r_[2 * first[0] - first[1], first, 2 * first[-1] - first[-2]]
        edges = padded[1:] if _words(axes[0]) & _LOW else (padded[1:] + padded[:-1]) / 2
    if broken.any():
        row = int(np.argmax(broken))
        raise HepselError(
            f"{path}, lines {lines[row]} and {lines[row + 1]}: the bins leave a gap or overlap. "
            "List each bin once, empty ones too."
        )
    return edges * (factor or 1), counts[order], factor is not None, name


def _named_axes(table: TextTable) -> tuple[list[str], float | None, list[str]]:
    """The one or two columns that place the bins, their unit in keV, and the other columns."""
    names = [name for name in table.names if not _words(name) & _COUNTS]
    lows, highs, channels = (
        [n for n in names if _words(n) & kind] for kind in (_LOW, _HIGH, _CHANNEL)
    )
    energies = [name for name in names if keV_per_unit(name) and not _words(name) & _ERROR]
    # Data frames save their row numbers in a first column without a name.
    unnamed = [name for name in table.names[:1] if name == "1" or name.startswith("Unnamed")]
    others = [n for n in table.names if n not in {*lows, *highs, *channels, *energies, *unnamed}]
    axes = [lows[0], highs[0]] if lows and highs else (energies or lows or channels)[:1]
    if not axes and len(others) > 1 and np.all(np.diff(table.numbers(others[0])) > 0):
        axes = [others.pop(0)]
    factors = {keV_per_unit(name) for name in axes} - {None}
    if len(factors) > 1:
        raise HepselError(f"{table.path}: `{axes[0]}` and `{axes[1]}` differ in unit. Use keV.")
    return axes, factors.pop() if factors else None, others


def _unnamed_axes(table: TextTable) -> tuple[list[str], float | None, list[str]]:
    """Without a header nothing says that the bins are in keV."""
    names = list(table.names)
    count = min(1, len(names) - 1)
    if len(names) > 2 and np.allclose(table.numbers(names[0])[1:], table.numbers(names[1])[:-1]):
        count = 2
    return names[:count], None, names[count:]


def _counts_column(table: TextTable, column: str | None, others: list[str]) -> str:
    candidates = [name for name in others if not _words(name) & _ERROR]
    if column is None and len(candidates) == 1:
        return candidates[0]
    if name := table.find(*([column] if column else ["counts", "count"])):
        return name
    if not candidates:
        raise HepselError(
            f"{table.path} has no column of counts, only {', '.join(table.names)}. "
            "Give one row a bin, with the columns energy_keV and counts."
        )
    cause = f"has no column `{column}`" if column else "has several spectra"
    raise HepselError(f"{table.path} {cause}. Choose with --column: {', '.join(candidates[:40])}.")


def _unrounded(values: np.ndarray) -> np.ndarray:
    """Undo the rounding of evenly or quadratically spaced values, which would ripple the widths."""
    decimals = next((d for d in range(1, 7) if np.array_equal(np.round(values, d), values)), 7)
    index = np.linspace(-1, 1, len(values))
    for degree in (1, 2) if len(values) > 20 else ():
        smooth = np.polyval(np.polyfit(index, values, degree), index)
        error = np.max(np.abs(smooth - values))
        if error < 1e-9 * np.ptp(values):
            break
        if error < min(0.6 * 10.0**-decimals, 0.3 * np.min(np.diff(values))):
            return smooth
    return values
