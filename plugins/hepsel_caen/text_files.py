"""What the two text formats share: heads parsed on opening, samples parsed on reading."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepsel.inputs import Clock, FileSource, InputFile, InputOptions, damaged

from .naming import channel_in_name


class TextSource(FileSource):
    def __init__(
        self,
        file: InputFile,
        options: InputOptions,
        entries: int,
        heads: Mapping[str, np.ndarray],
        sample: np.dtype | None,
        clock: Clock | None = None,
    ) -> None:
        self.file, self._heads = file, dict(heads)
        if (channel := channel_in_name(file.location)) is not None:
            self._heads.setdefault("channel", np.full(entries, channel, np.uint16))
        stored = {name: values.dtype.name for name, values in self._heads.items()}
        if sample is not None:
            stored["waveform"] = f"{sample}[]"
        super().__init__(
            file.location, options, entries, stored, file.size / max(entries, 1), clock
        )

    @abstractmethod
    def _waveforms(self, start: int, stop: int) -> Any: ...

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        out = {name: self._heads[name][start:stop].copy() for name in names if name != "waveform"}
        return out | ({"waveform": self._waveforms(start, stop)} if "waveform" in names else {})

    def _check_last_number(self) -> None:
        """CAEN ends the last line. An editor may drop that, but then the number is still whole."""
        tail = self.file.read(max(self.file.size - 64, 0), self.file.size).tobytes()
        match = re.search(rb"([\d.]+)[^\d.]+([\d.]+)\Z", tail)
        if match and len(match[2]) < len(match[1]):
            raise damaged(self.location, "it ends inside a number")
