"""One stage in its place in a plan, and running such steps over a chunk."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import HepselError
from .stage import DENOISED_FROM, Columns, Stage

NO_SCORE = np.float32(-1e30)
"""The score of an event that could not be scored: below all others, yet finite, so it sorts."""


@dataclass(eq=False)
class Step:
    """The mappings lead from the stage's own column names to those in the chunk."""

    key: str
    name: str
    stage: Any
    variant: tuple[str, ...]
    inputs: dict[str, str]
    training_inputs: dict[str, str]
    outputs: dict[str, str]
    parents: list[Step]

    @property
    def gives(self) -> list[str]:
        """The names of its new columns in the chunk."""
        return [column for own, column in self.outputs.items() if own != "status"]

    def run(self, chunk: dict[str, Any]) -> None:
        """Add this step's columns to ``chunk``."""
        status = chunk["status"]
        try:
            view = {own: chunk[column] for own, column in self.inputs.items()}
            made = self.stage.transform(view)
        except HepselError, MemoryError:
            raise
        except Exception as error:
            raise failure(self.stage, error) from error
        for own, column in self.outputs.items():
            values = self._checked(made, own, len(status))
            if (noisy := view.get(DENOISED_FROM.get(own, ""))) is not None:
                self._refuse_other_shape(own, np.shape(values), noisy.shape)
            if own == "status":
                chunk["status"] = np.where(status, status, values).astype(np.uint8, copy=False)
            else:
                chunk[column] = values

    def _checked(self, made: Any, column: str, rows: int) -> Any:
        try:
            values = made[column]
            right = len(values) == rows
            if isinstance(values, list):
                values = np.asarray(values)
            if column in ("score", "pass", "status"):
                values = np.asarray(values)
                right = right and values.ndim == 1
        except KeyError, TypeError, IndexError, ValueError:
            raise HepselError(
                f"{describe(self.stage)} did not return an array for its column `{column}`."
            ) from None
        if not right:
            raise HepselError(
                f"{describe(self.stage)} returned `{column}` with shape "
                f"{getattr(values, 'shape', (len(values),))} for {rows} events. "
                "It must give one row per event."
            )
        return values

    def _refuse_other_shape(self, column: str, shape: Any, expected: Any) -> None:
        if shape != expected:
            raise HepselError(
                f"{describe(self.stage)} returned `{column}` with shape {shape}. "
                f"It must keep the shape {expected}."
            )


def describe(stage: Stage) -> str:
    """Names a stage and where it comes from."""
    return f"The stage `{stage.name}` of {type(stage).__module__}"


def failure(stage: Stage, error: Exception) -> HepselError:
    """The error for an exception that a stage did not mean to raise."""
    hint = " If that is a column, list it in `needs`." * isinstance(error, KeyError)
    return HepselError(
        f"{describe(stage)} failed with {type(error).__name__}: {error}.{hint} "
        "Set HEPSEL_DEBUG=1 for the traceback."
    )


@contextmanager
def blaming(stage: Stage) -> Iterator[None]:
    """Names the stage in any unexpected exception."""
    try:
        yield
    except HepselError, MemoryError:
        raise
    except Exception as error:
        raise failure(stage, error) from error


def run_steps(
    steps: Iterable[Step], columns: Columns, seconds: dict[str, float] | None = None
) -> dict[str, Any]:
    """``columns`` with those of ``steps`` added. Events with a status never pass.

    ``seconds``, if given, receives the CPU time of each step.
    """
    chunk = dict(columns)
    if "status" not in chunk:
        chunk["status"] = np.zeros(len(next(iter(chunk.values()))), np.uint8)
    verdicts = []
    for step in steps:
        if seconds is None:
            step.run(chunk)
        else:
            started_s = time.thread_time()
            step.run(chunk)
            seconds[step.key] = time.thread_time() - started_s
        if "pass" in step.outputs:
            verdicts.append((step.outputs["score"], step.outputs["pass"]))
    good = chunk["status"] == 0
    for score, passed in verdicts:
        scores = chunk[score].astype(np.float32, copy=False)
        scored = good & (scores == scores)
        chunk[score] = np.where(
            scored, np.minimum(np.maximum(scores, NO_SCORE), -NO_SCORE), NO_SCORE
        )
        chunk[passed] = np.logical_and(chunk[passed], scored)
    return chunk
