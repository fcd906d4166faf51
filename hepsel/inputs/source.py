"""The contract of an input format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

from ..errors import HepselError

MIN_SAMPLES = 16
MAX_SAMPLES = 1 << 20
CHUNK_BYTES = 4 << 20
"""A chunk of this size stays in the processor's cache between reading and computing."""


class AmbiguousInput(HepselError):
    """The file can be read in several ways. ``option`` takes one of ``choices``."""

    def __init__(self, message: str, option: str = "", choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.option = option
        self.choices = choices


class InputOptions(BaseModel):
    """Choices that are needed only where a file is ambiguous."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    tree: str | None = None
    """The tree or RNTuple to read."""
    branch: str | None = None
    """The branch that holds the waveforms."""
    channel: int | None = Field(default=None, ge=0)
    """The digitizer channel."""
    board: int | None = Field(default=None, ge=0)
    """The digitizer board, where several have that channel."""
    record_length: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    """The samples of an event, for WaveDump files without headers."""
    time_branch: str | None = None
    """The branch that holds the timestamps."""
    time_unit: str | None = None
    """The unit of the timestamps: s, ms, us, ns, ps, or a clock tick such as 8ns."""

    @property
    def chooses_channel(self) -> bool:
        return self.channel is not None or self.board is not None


class Source(ABC):
    """One open input. Besides its own branches it offers these columns, where it has them:

    - ``waveform``: (events, samples) in native byte order, or a jagged awkward array where the
      lengths in the range differ;
    - ``time_s``: float64 timestamps;
    - ``status``: uint8, ``Status.OTHER_CHANNEL`` on the rows of channels that were not chosen.

    A format's class is called with the file's absolute path and the ``InputOptions``.
    """

    format: ClassVar[str]
    location: str
    """An absolute path or a URL."""
    entries: int

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        """Whether a file with this name and these first bytes has this format."""
        return False

    @property
    def channel(self) -> str | None:
        """The digitizer channel in use, in words. Inputs that differ in it must not be added."""
        return None

    @property
    @abstractmethod
    def columns(self) -> Mapping[str, str]:
        """The type of each column that ``read`` accepts. ``waveform`` is listed even where the
        choice is ambiguous: reading it then raises the error that lists the choices."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Identifies the content and the chosen tree, branch and channel, wherever the file is."""

    @abstractmethod
    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        """Entries ``start`` to ``stop`` of the named columns. Safe on several threads at once."""

    def boundaries(self, chunk_events: int | None = None) -> list[int]:
        """Chunk edges from 0 to ``entries``: every ``chunk_events``, or else what reads fastest
        in bounded memory."""
        return [*range(0, self.entries, chunk_events or 2048), self.entries]

    def close(self) -> None:  # noqa: B027
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
