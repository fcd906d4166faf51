"""Runs the page's server, which only this machine can reach."""

import logging
import secrets
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from waitress import create_server, wasyncore

from hepsel import HepselError, Result

from .app import MAX_UPLOAD_BYTES, create_app

LOOPBACK = "127.0.0.1"


class Browser:
    """A running waveform browser. Whoever has ``url`` can see the run and change its labels."""

    def __init__(self, result: Result, port: int, places: Sequence[Path]) -> None:
        token = secrets.token_urlsafe(24)
        app = create_app(result, token, places)
        try:
            listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise HepselError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another, or leave out "
                "--port to get a free one."
            ) from None
        # Prefetching fills the queue on purpose.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._connections: dict[int, Any] = {}
        self._server: Any = create_server(
            app,
            self._connections,
            sockets=[listener],
            threads=6,
            max_request_body_size=MAX_UPLOAD_BYTES,
            asyncore_use_poll=True,
        )
        self.port: int = listener.getsockname()[1]
        self.url = f"http://{LOOPBACK}:{self.port}/?token={token}"
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until the browser is closed or the program is interrupted."""
        self._thread.join()

    def close(self) -> None:
        """Stop serving, once the labels on their way are saved."""
        if self._connections:
            self._server.task_dispatcher.shutdown(cancel_pending=False)
            self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._connections))
            self._thread.join(timeout=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        forward = f"{self.port}:{LOOPBACK}:{self.port}"
        return (
            f"Open {self.url}\n"
            f"From another machine, first run there: ssh -N -L {forward} "
            f"{socket.gethostname()}\n"
            "Each label is saved as you make it. Ctrl-C stops the server."
        )

    def _repr_html_(self) -> str:
        return f'<a href="{self.url}" target="_blank" rel="noreferrer">Open the browser</a>'


def browse(
    result: Result | Path | str, port: int = 0, inputs: Path | str | Sequence[Path | str] = ()
) -> Browser:
    """Start the waveform browser of an output folder in the background.

    ``inputs`` are files or folders in which to look for input files that have moved.
    """
    places = [inputs] if isinstance(inputs, Path | str) else inputs
    opened = result if isinstance(result, Result) else Result(result)
    return Browser(opened, port, [Path(place) for place in places])
