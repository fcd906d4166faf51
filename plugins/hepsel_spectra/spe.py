"""ORTEC's text spectra: blocks that each open with a line such as ``$DATA:``."""

import re
from pathlib import Path

import numpy as np

from hepsel import HepselError

from .table_spectrum import keV_per_unit

MOST_BYTES = 16 << 20


def read_spe(path: Path) -> tuple[np.ndarray, np.ndarray, bool, float | None]:
    """Bin edges, counts, whether the edges are in keV, and the live time in seconds."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise HepselError(f"{path} is too large for a .Spe file: the limit is 16 MB.")
        # Only the free-text remarks can be outside ASCII, and they are not used.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise HepselError(f"{path} cannot be read: {error.strerror}. Check the name.") from None
    parts = re.split(r"(?m)^[ \t]*\$(\w+):[ \t]*$", text)
    names = [name.upper() for name in parts[1::2]]
    blocks = dict(zip(names, map(str.split, parts[2::2]), strict=True))
    if names.count("DATA") != 1:
        raise HepselError(
            f"{path} has {names.count('DATA')} $DATA blocks where a .Spe file has one. "
            "Save it again as ASCII SPE."
        )

    def numbers(block: str, words: list[str]) -> np.ndarray:
        try:
            return np.array(
                [word.replace(",", ".") if block != "DATA" else word for word in words], float
            )
        except ValueError as error:
            raise HepselError(f"{path}, block ${block}: {error}. Correct that value.") from None

    span, counts = np.split(numbers("DATA", blocks["DATA"]), [2])
    if len(span) < 2 or not len(counts) or span[1] - span[0] + 1 != len(counts):
        raise HepselError(
            f"{path} has {len(counts)} channels, not the range that its $DATA block announces. "
            "It is truncated or was edited; save it again."
        )
    channel_edges = np.arange(span[0], span[1] + 2) - 0.5
    times = numbers("MEAS_TIM", blocks.get("MEAS_TIM", [])[:1])
    live_time_s = float(times[0]) if len(times) and times[0] > 0 else None

    # $MCA_CAL is the number of terms, the terms and a unit; $ENER_FIT is a rounded straight line.
    block = "MCA_CAL" if blocks.get("MCA_CAL") else "ENER_FIT"
    words = blocks.get(block, [])[block == "MCA_CAL" :]
    unit = words.pop() if words and words[-1].isalpha() else "keV"
    terms = numbers(block, words) * (keV_per_unit(unit) or 0)
    # An uncalibrated spectrum has no terms, zeros, or the identity.
    if not terms[1:].any() or np.array_equal(np.trim_zeros(terms, "b"), [0, 1]):
        return channel_edges, counts, False, live_time_s
    return np.polyval(terms[::-1], channel_edges), counts, True, live_time_s
