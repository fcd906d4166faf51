"""The user's labels, tied to an input's fingerprint and entry so that they outlive a move."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .console import log
from .errors import HepselError
from .label_table import Label, read_label_table, write_label_table

if TYPE_CHECKING:
    from .result import Result

LABELS_FORMAT = 1
STORE_NAME = "labels.sqlite"
_APPLICATION_ID = int.from_bytes(b"hpsl")
_WAIT_FOR_LOCK_S = 30
# Marks are never deleted. An event's label is its latest mark that was not undone, so one tab's
# undo cannot take away what another did later.
_SCHEMA = (
    """CREATE TABLE marks (
        fingerprint TEXT NOT NULL, entry INTEGER NOT NULL, label TEXT NOT NULL, kind TEXT NOT NULL,
        random INTEGER NOT NULL, file TEXT NOT NULL, revision INTEGER NOT NULL,
        undone INTEGER NOT NULL DEFAULT 0, made TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    "CREATE INDEX by_event ON marks (fingerprint, entry)",
    "CREATE INDEX by_revision ON marks (revision)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {LABELS_FORMAT}",
)
_CHANGED = """
    SELECT fingerprint, entry, label, kind, random, file, undone FROM marks
    WHERE (fingerprint, entry) IN (SELECT fingerprint, entry FROM marks WHERE revision > ?)
    ORDER BY rowid"""


@dataclass(frozen=True)
class FileLabels:
    """One input's normal and anomalous events, by rising entry. Unsure ones are left out."""

    entries: np.ndarray
    normal: np.ndarray
    kind: np.ndarray
    """Text: the kind of anomaly, or empty."""
    random: np.ndarray
    """Whether the event was drawn at random. Only those give an unbiased score."""


class LabelStore:
    """The labels of an output folder. Any number of threads and processes may use it at once."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path) / STORE_NAME if Path(path).is_dir() else Path(path)

    @classmethod
    def of(cls, result: Result) -> Self:
        """A result's labels. They start as a copy of those that it was trained with."""
        store, taught = cls(result.folder), result.config.labels
        if taught and Path(taught).exists() and not store.changes()[0]:
            try:
                store.import_from(taught, result.summary["inputs"])
            except HepselError as error:
                log.warning("The labels of the training are not taken over. %s", error)
        return store

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Gives the database and its revision. What is written is on disk when this ends."""
        try:
            database = sqlite3.connect(self.path, timeout=_WAIT_FOR_LOCK_S, isolation_level=None)
            with closing(database), database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                revision = 0
                if database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    self._check_format(database)
                    (revision,) = database.execute("SELECT max(revision) FROM marks").fetchone()
                elif writing:
                    for statement in _SCHEMA:
                        database.execute(statement)
                yield database, revision or 0
        except sqlite3.OperationalError as error:
            raise HepselError(
                f"Cannot {'write' if writing else 'read'} {self.path}: {error}. "
                "Check the folder's permissions and free space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise HepselError(
                f"{self.path} is damaged or holds no labels: {error}. "
                "Restore it, or move it away and import a CSV of the labels."
            ) from error

    def _check_format(self, database: sqlite3.Connection) -> None:
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise sqlite3.DatabaseError("it was not written by hepsel")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > LABELS_FORMAT:
            raise HepselError(
                f"{self.path} has format {version}, from a newer hepsel; this one reads up to "
                f"{LABELS_FORMAT}. Upgrade hepsel."
            )

    def add(self, labels: Iterable[Label]) -> int:
        """Save all of the labels or none, and return the number that ``undo`` takes."""
        with self._transaction(writing=True) as (database, revision):
            action = revision + 1
            database.executemany(
                "INSERT INTO marks (fingerprint, entry, label, kind, random, file, revision)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    (x.fingerprint, int(x.entry), x.label, x.kind, bool(x.random), x.file, action)
                    for x in labels
                ),
            )
        return action

    def undo(self, action: int) -> None:
        """Take back one call of ``add``. Labels given to its events since then stay."""
        with self._transaction(writing=True) as (database, revision):
            database.execute(
                "UPDATE marks SET undone = 1, revision = ? WHERE revision = ? AND NOT undone",
                (revision + 1, action),
            )

    def changes(self, since: int = 0) -> tuple[int, list[Label]]:
        """The revision, and the present labels (empty if removed) of what changed after one."""
        if not self.path.exists():
            return 0, []
        with self._transaction(writing=False) as (database, revision):
            marks = database.execute(_CHANGED, (since,)).fetchall() if revision > since else []
        standing: dict[tuple[str, int], tuple[str, str, bool, str]] = {}
        for fingerprint, entry, label, kind, random, file, undone in marks:
            before = standing.setdefault((fingerprint, entry), ("", "", False, file))
            if not undone:
                # An event that was once drawn at random stays so when its label is corrected.
                standing[fingerprint, entry] = (label, kind, bool(random) or before[2], file)
        return revision, [Label(key[0], key[1], *mark) for key, mark in standing.items()]

    def labels(self) -> list[Label]:
        """Every label, by file and entry."""
        standing = (label for label in self.changes()[1] if label.label)
        return sorted(standing, key=lambda label: (label.file, label.fingerprint, label.entry))

    def export_csv(self, path: Path | str) -> int:
        """Write every label to a CSV file, and return how many there are."""
        labels = self.labels()
        write_label_table(Path(path), labels)
        return len(labels)

    def import_from(self, path: Path | str, inputs: Sequence[Mapping[str, Any]]) -> tuple[int, int]:
        """Add the labels of a CSV file or another folder. Returns their count and the action.

        ``inputs`` are those of a result's summary. The new labels overrule the present ones.
        """
        named = [(item["location"], item["fingerprint"]) for item in inputs]
        labels = _matching(Path(path), named)
        sizes = {item["fingerprint"]: item["entries"] for item in inputs}
        for label in labels:
            if label.entry >= sizes[label.fingerprint]:
                raise HepselError(
                    f"{path} labels entry {label.entry} of {label.file}, which has "
                    f"{sizes[label.fingerprint]} entries, counted from 0. "
                    "Check that the labels are its own."
                )
        return len(labels), self.add(labels)


def _matching(path: Path, inputs: Sequence[tuple[str, str]]) -> list[Label]:
    """The labels at ``path`` that belong to one of the inputs."""
    if path.is_dir() or path.suffix == Path(STORE_NAME).suffix:
        labels = LabelStore(path).labels()
    else:
        labels = read_label_table(path, inputs)
    if not labels:
        raise HepselError(f"{path} holds no labels. Make some with `hepsel label`.")
    known = {fingerprint for _, fingerprint in inputs}
    matching = [label for label in labels if label.fingerprint in known]
    others = sorted({x.file or x.fingerprint for x in labels if x.fingerprint not in known})
    named = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
    if not matching:
        raise HepselError(
            f"{path} labels {named}, and none of the inputs has the same content, tree, branch "
            "and channel. Give the files that were labelled."
        )
    if others:
        left_out = len(labels) - len(matching)
        log.warning("%s: %d labels are of other files (%s), and not used.", path, left_out, named)
    return matching


def read_labels(path: Path | str, inputs: Sequence[tuple[str, str]]) -> list[FileLabels]:
    """The labels of each input, given as its location and fingerprint.

    ``path`` is an output folder, its label store or a CSV file.
    """
    by_input: dict[str, list[Label]] = {fingerprint: [] for _, fingerprint in inputs}
    for label in sorted(_matching(Path(path), inputs), key=lambda label: label.entry):
        if label.label != "unsure":
            by_input[label.fingerprint].append(label)
    return [
        FileLabels(
            entries=np.array([label.entry for label in labels], np.int64),
            normal=np.array([label.label == "normal" for label in labels], bool),
            kind=np.array([label.kind for label in labels], str),
            random=np.array([label.random for label in labels], bool),
        )
        for labels in (by_input[fingerprint] for _, fingerprint in inputs)
    ]
