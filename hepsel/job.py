"""What is to be done to each input: the trained steps, and the columns to read and write."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .config import Config
from .errors import HepselError
from .model import Model
from .plan import Plan, input_columns
from .quality import quality_columns
from .stage import Columns
from .status import UNMEASURED, Status
from .step import NO_SCORE, Step, run_steps
from .training import wanted_columns


def needed_inputs(
    plan: Plan, config: Config, steps: Iterable[Step], training: bool = False
) -> dict[str, str]:
    """The input columns that a run reads, each with who asks for it."""
    steps = list(steps)
    made = {column for step in steps for column in step.gives} | {"status"}
    for column in config.copy_branches:
        if column in made:
            raise HepselError(f"`{column}` cannot be copied: the output has its own `{column}`.")
    needed = {c: "the configuration" for c in wanted_columns(plan, config) if c not in made}
    needed |= dict.fromkeys(config.copy_branches, "--copy")
    needed |= {column: "--skim" for column in config.skim if column not in made}
    needed |= {c: f"the stage `{name}`" for c, name in input_columns(steps, training).items()}
    return needed | quality_columns(config.quality)


@dataclass
class Job:
    """A model and the configuration of one run of it. Batch and online use share it."""

    model: Model
    config: Config

    @cached_property
    def steps(self) -> list[Step]:
        plan = self.model.plan
        return plan.steps_for([*wanted_columns(plan, self.config), *self.config.skim])

    @cached_property
    def inputs(self) -> dict[str, str]:
        return needed_inputs(self.model.plan, self.config, self.steps)

    @cached_property
    def _offered(self) -> list[str]:
        made = (column for step in self.steps for column in step.gives)
        return [column for column in made if not column.startswith("_")]

    @cached_property
    def kept_inputs(self) -> list[str]:
        """Input columns that go into the events file."""
        config = self.config
        wanted = [*config.copy_branches, *config.columns, *filter(None, [config.weight])]
        return [column for column in wanted if column in self.inputs]

    def select(self, columns: Columns, seconds: dict[str, float] | None = None) -> dict[str, Any]:
        """Run the steps. No number is left standing for an event that was not measured."""
        chunk = run_steps(self.steps, columns, seconds)
        if self.config.blind:
            self._blind(chunk, *self.config.blind)
        status = chunk["status"]
        if status.any():
            hidden = UNMEASURED[status]
            for name in self.scalars(chunk):
                if chunk[name].dtype.kind == "f" and not name.startswith("score_"):
                    chunk[name] = np.where(hidden, np.nan, chunk[name])
        return chunk

    def _blind(self, chunk: dict[str, Any], low: float, high: float) -> None:
        assert self.config.spectrum
        values = chunk[self.config.spectrum.column]
        blinded = (values >= low) & (values < high) & (chunk["status"] == 0)
        chunk["status"] = np.where(blinded, np.uint8(Status.BLINDED), chunk["status"])
        for name in self._offered:
            if name.startswith("score_"):
                chunk[name] = np.where(blinded, NO_SCORE, chunk[name])
            elif name.startswith("pass_"):
                chunk[name] = chunk[name] & ~blinded

    def scalars(self, chunk: Columns) -> list[str]:
        """The computed columns with one number an event, which are the ones written out."""
        columns = ((name, chunk[name]) for name in self._offered)
        return [name for name, v in columns if isinstance(v, np.ndarray) and v.ndim == 1]

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the model as data, and build its stages again."""
        return {"model": replace(self.model), "config": self.config}
