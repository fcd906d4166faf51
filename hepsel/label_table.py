"""Labels as CSV files: ours, and those that people write themselves."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import ClassVar

from .errors import HepselError
from .files import write_atomically
from .inputs import read_table

MAX_KIND_LENGTH = 80
_MAX_ENTRY = 2**53
_COLUMNS = {
    "entry": ("entry", "entry_number", "event", "event_number"),
    "label": ("label", "verdict", "class"),
    "kind": ("kind",),
    "random": ("random",),
    "file": ("file", "file_name", "path", "input", "run"),
    "fingerprint": ("fingerprint",),
}
# No digits: 0 is the good class in some tables and the bad one in others.
_LABEL_WORDS = {
    **dict.fromkeys(["normal", "good"], "normal"),
    **dict.fromkeys(["anomalous", "anomaly", "bad"], "anomalous"),
    **dict.fromkeys(["unsure", "?"], "unsure"),
    "": "",
}
_RANDOM_WORDS = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", ""], False),
}
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[-=+@]"


@dataclass(frozen=True, slots=True)
class Label:
    """What the user says of one event."""

    CHOICES: ClassVar = ("normal", "anomalous", "unsure")

    fingerprint: str
    entry: int
    label: str
    """One of ``CHOICES``, or empty to remove a label."""
    kind: str = ""
    random: bool = False
    """Whether the event was drawn at random."""
    file: str = ""
    """The input's name, for people to read."""

    def __post_init__(self) -> None:
        if self.label and self.label not in self.CHOICES:
            raise HepselError(f"`{self.label[:40]}` is no label. Use {', '.join(self.CHOICES)}.")
        if len(self.kind) > MAX_KIND_LENGTH or not self.kind.isprintable():
            raise HepselError(f"A kind is one line of at most {MAX_KIND_LENGTH} characters.")
        if not 0 <= self.entry < _MAX_ENTRY:
            raise HepselError(f"{self.entry:g} is no entry number. They count from 0.")


def write_label_table(path: Path, labels: Iterable[Label]) -> None:
    """Write a CSV file, with the mark that tells spreadsheets it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for x in labels:
        cells = (x.label, x.kind, "yes" if x.random else "no", x.file, x.fingerprint)
        writer.writerow([x.entry, *(re.sub(f"^(?={_FORMULA})", "'", cell) for cell in cells)])
    with write_atomically(path) as temporary:
        temporary.write_bytes(text.getvalue().encode("utf-8-sig"))


def read_label_table(path: Path, inputs: Sequence[tuple[str, str]]) -> list[Label]:
    """A table's labels. Rows without a fingerprint get that of the input which they name."""
    table = read_table(path)
    names = {column: table.find(*aliases) for column, aliases in _COLUMNS.items()}
    if names["entry"] is None or names["label"] is None:
        raise HepselError(
            f"{path} needs a header with the columns `entry` and `label`, and `file` where there "
            f"are several inputs. Its columns are: {', '.join(table.names)[:200]}."
        )
    columns = [
        [re.sub(f"^'(?={_FORMULA})", "", cell) for cell in table.text(name)]
        if (name := names[column])
        else [""] * len(table)
        for column in ("label", "kind", "random", "file", "fingerprint")
    ]
    fingerprint_of = cache(lambda file: _named_input(file, inputs))
    found: dict[tuple[str, int], tuple[int, Label]] = {}
    rows = zip(table.lines, table.numbers(names["entry"]).tolist(), *columns, strict=True)
    for line, entry, word, kind, random, file, fingerprint in rows:
        try:
            if not entry.is_integer():
                raise HepselError(f"{entry} is no entry number. Correct it.")
            label = Label(
                fingerprint.lower() or fingerprint_of(file),
                int(entry),
                _meaning(word, _LABEL_WORDS, "normal, anomalous or unsure"),
                " ".join(kind.split()),
                _meaning(random, _RANDOM_WORDS, "yes or no in the column `random`"),
                file,
            )
        except HepselError as error:
            raise HepselError(f"{path}, line {line}: {error}") from None
        if label.label:
            first_line, first = found.setdefault((label.fingerprint, label.entry), (line, label))
            if first.label != label.label:
                raise HepselError(
                    f"{path}: lines {first_line} and {line} call entry {label.entry} "
                    f"{first.label} and {label.label}. Remove one of them."
                )
    return [label for _, label in found.values()]


def _meaning[Meaning](word: str, meanings: Mapping[str, Meaning], expected: str) -> Meaning:
    if word.casefold() not in meanings:
        raise HepselError(f"`{repr(word[:40])[1:-1]}` is not understood. Write {expected}.")
    return meanings[word.casefold()]


def _named_input(file: str, inputs: Sequence[tuple[str, str]]) -> str:
    """The fingerprint of the one input whose path ends most like ``file``."""
    if not file and len(inputs) > 1:
        raise HepselError("There are several inputs. Name the event's in a column `file`.")
    if not file:
        return inputs[0][1]
    given = PurePosixPath(file.replace("\\", "/")).parts

    def shared_parts(location: str) -> int:
        path = PurePosixPath(location)
        if given[-1:] == (path.stem,):
            path = path.with_suffix("")
        pairs = zip(reversed(given), reversed(path.parts), strict=False)
        return [*(ours == theirs for ours, theirs in pairs), False].index(False)

    likeness = [shared_parts(location) for location, _ in inputs]
    best = max(likeness)
    matches = {item[1] for item, parts in zip(inputs, likeness, strict=True) if parts == best}
    if not best:
        raise HepselError(
            f"No input is named `{file[:200]}`. Correct the name, or remove that file's rows."
        )
    if len(matches) > 1:
        raise HepselError(f"Several inputs are named `{file[:200]}`. Give its folder too.")
    return matches.pop()
