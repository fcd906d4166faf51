"""What commands print: results on standard output, progress on standard error."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import Annotated, Any, TextIO

import typer

log = logging.getLogger("hepsel")
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
_LOG_INTERVAL_S = 30
_results: list[TextIO] = []


def announce(record: Any, text: str, as_json: bool) -> None:
    """Print a command's result, for people or for programs."""
    from .files import to_json

    typer.echo(to_json(record) if as_json else text, file=_results[-1] if _results else None)


@contextmanager
def only_results_on_stdout() -> Iterator[None]:
    """Sends what plugins and libraries print to standard error, so that JSON stays JSON."""
    _results.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.pop()


@cache
def _bars() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True)


@contextmanager
def meter(description: str, total: int | None) -> Iterator[Any]:
    """Gives a function that advances a bar on a terminal, or a plain log line elsewhere."""
    if sys.stderr.isatty():
        from rich.markup import escape

        bars = _bars()
        bars.start()
        task = bars.add_task(escape(description), total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
        return

    done, logged_s = 0, time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, logged_s
        done += steps
        if time.monotonic() - logged_s > _LOG_INTERVAL_S:
            log.info("%s: %d of %s", description, done, total or "?")
            logged_s = time.monotonic()

    yield advance


def progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Iterate over ``items`` while showing how far along it is."""
    with meter(description, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
