"""The folder ``figures/``. Drawing is slow, so a figure that has not changed is kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..console import log
from ..files import digest, write_atomically
from .section import Plot

_KEPT = ".drawn"


@dataclass(frozen=True)
class Image:
    name: str
    svg: bytes


def complaint(what: str, error: Exception) -> str:
    """Logs that a part of the report failed, and gives the sentence for the page."""
    sentence = f"{what} is missing from the report: {type(error).__name__}: {error}"
    log.warning("%s", sentence, exc_info=error if os.environ.get("HEPSEL_DEBUG") else None)
    return sentence


class Figures:
    """Collects the figures of one page."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failures: list[str] = []
        self._drawn: dict[str, Path] = {}

    def add(self, plot: Plot, stamp: str | None) -> Image | None:
        """The plot's image, with its PDF written, or None if it cannot be drawn."""
        name = stem = re.sub(r"[^\w.+-]", "_", plot.name).lstrip(".")[:100] or "figure"
        while name in self._drawn:
            name = f"{stem}_{len(self._drawn)}" if name == stem else f"{name}_"
        pdf_path = self.folder / f"{name}.pdf"
        kept = self.folder / _KEPT / f"{name}.{digest([stamp, plot.caption])[:16]}.svg"
        if stamp and kept.is_file() and pdf_path.is_file():
            self._drawn[name] = kept
            return Image(name, kept.read_bytes())
        try:
            from .style import render

            svg, pdf = render(plot)
        except Exception as error:
            self.failures.append(complaint(f"The figure `{plot.name}`", error))
            return None
        for path, content in ((pdf_path, pdf), (kept, svg)):
            with write_atomically(path) as temporary:
                temporary.write_bytes(content)
        self._drawn[name] = kept
        return Image(name, svg)

    def prune(self) -> None:
        """Delete the figures of an earlier page, and none of the user's own."""
        for kept in set(self.folder.glob(f"{_KEPT}/*.svg")) - set(self._drawn.values()):
            name = kept.name.rsplit(".", 2)[0]
            if name not in self._drawn:
                (self.folder / f"{name}.pdf").unlink(missing_ok=True)
            kept.unlink(missing_ok=True)
