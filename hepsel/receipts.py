"""What a finished input adds to a result. Kept on disk, so that a run can resume."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from .config import Config
from .files import RECEIPTS, write_atomically
from .histograms import Histograms, book

RECEIPT_FORMAT = 1


@dataclass
class Tally:
    """The counts of one input, as ``inputs`` in summary.json lists them."""

    location: str
    fingerprint: str
    entries: int
    size_bytes: int | None
    modified_ns: int | None
    events_file: str
    head: str = ""
    """Hashes of the first events, which tell a file that has grown from a new one."""
    channel: str | None = None
    timed: bool = False
    statuses: dict[str, int] = field(default_factory=dict)
    accepted: dict[str, int] = field(default_factory=dict)
    live_time_s: float | None = None
    output_bytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def receipt_path(folder: Path, tally: Tally) -> Path:
    return folder / RECEIPTS / f"{tally.events_file}.npz"


def write_receipt(folder: Path, tally: Tally, histograms: Histograms) -> None:
    """Only filled bins are stored: a small file fills few."""
    arrays = {"tally": np.array(json.dumps({"format": RECEIPT_FORMAT, **asdict(tally)}))}
    for index, histogram in enumerate(histograms.values()):
        filled = np.flatnonzero(histogram.variances(flow=True))
        arrays[f"bins{index}"] = filled.astype(np.int32)
        arrays[f"content{index}"] = np.asarray(histogram.view(flow=True))[filled]
    with write_atomically(receipt_path(folder, tally)) as path, path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_tallies(folder: Path) -> dict[str, Tally]:
    """The finished inputs by fingerprint. One whose files are gone or damaged is not finished."""
    tallies = {}
    for path in sorted((folder / RECEIPTS).glob("*.npz")):
        try:
            with np.load(path) as arrays:
                record = json.loads(arrays["tally"].item())
            if record.pop("format") != RECEIPT_FORMAT:
                continue
        except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
            continue
        tally = Tally(**record)
        if output_bytes(folder, tally.events_file) == tally.output_bytes:
            tallies[tally.fingerprint] = tally
    return tallies


def output_bytes(folder: Path, name: str) -> int:
    """The size of an input's events file and skim."""
    paths = (folder / part / name for part in ("events", "skim"))
    return sum(path.stat().st_size for path in paths if path.is_file())


def sum_receipts(folder: Path, tallies: list[Tally], config: Config) -> Histograms:
    """The histograms of those inputs, added in an order that does not depend on theirs."""
    total = book(config)
    for tally in sorted(tallies, key=lambda tally: tally.fingerprint):
        with np.load(receipt_path(folder, tally)) as arrays:
            for index, histogram in enumerate(total.values()):
                view = np.asarray(histogram.view(flow=True))
                bins, content = arrays[f"bins{index}"], arrays[f"content{index}"]
                for part in content.dtype.names or [...]:
                    view[part][bins] += content[part]
    return total
