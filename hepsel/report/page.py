"""Lays sections out as one HTML page that needs no other file and runs no script."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ..files import write_atomically
from .figures import Figures
from .section import Plot, Section, Table
from .sketch import HistogramPlot, sketch
from .text import cell

_NUMERIC = re.compile(r"(none|[^a-zA-Z]+(e[^a-zA-Z]+)*( ?\w{0,3})?)( \([^a-zA-Z]+\))?|")


def _prose(text: Any) -> Markup:
    """Escaped text, with what stands in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _grid(table: Table) -> dict[str, Any]:
    rows = [[cell(value) for value in row] for row in table.rows]
    columns = range(max([len(table.header), *map(len, rows)]))
    numeric = [
        index > 0 and all(_NUMERIC.fullmatch(row[index][:40]) for row in rows if index < len(row))
        for index in columns
    ]
    return {"rows": rows, "numeric": numeric}


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(prose=_prose, grid=_grid, sketch=sketch)
    environment.tests.update(
        plot=lambda block: isinstance(block, Plot), table=lambda block: isinstance(block, Table)
    )
    return environment


def _svg_address(svg: bytes) -> str:
    """As an image, each drawing keeps its identifiers to itself."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def blocks_html(blocks: Sequence[str | Table]) -> str:
    """Paragraphs and tables, for a notebook."""
    return "".join(templates().get_template("block.html").render(block=block) for block in blocks)


def headlines_of(sections: Sequence[Section]) -> list[tuple[str, str]]:
    return [headline for section in sections for headline in section.headlines]


def write_report(
    folder: Path | str,
    title: str,
    sections: Sequence[Section],
    warnings: Sequence[str] = (),
    subtitle: str = "",
    stamps: Mapping[str, str] | None = None,
    quick: bool = False,
) -> None:
    """Write ``report.html``, and each plot as ``figures/<name>.pdf``.

    A plot that fails is left out and joins the warnings. ``stamps`` identify, by the title of
    a section, all that its figures show: those drawn before under the same stamp are kept.
    A ``quick`` page sketches the core's histograms and has no other figure.
    """
    sections = sorted(sections, key=lambda section: section.order)
    figures, images = Figures(Path(folder) / "figures"), {}
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Plot) and not quick:
                images[id(block)] = figures.add(block, (stamps or {}).get(section.title))

    def shows(block: Any) -> bool:
        if isinstance(block, Plot):
            return isinstance(block, HistogramPlot) if quick else images[id(block)] is not None
        return True

    shown = [replace(section, blocks=list(filter(shows, section.blocks))) for section in sections]
    template = templates().get_template("page.html")
    page = template.render(
        title=title,
        subtitle=subtitle,
        quick=quick,
        headlines=headlines_of(sections),
        sections=[section for section in shown if section.blocks],
        warnings=list(dict.fromkeys([*warnings, *figures.failures])),
        image=lambda plot: images.get(id(plot)),
        address=_svg_address,
    )
    with write_atomically(Path(folder) / "report.html") as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    figures.prune()
