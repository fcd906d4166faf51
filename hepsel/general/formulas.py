"""Stages that are written as expressions."""

import graphlib
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from hepsel import Classifier, Columns, HepselError, Processor

from .expression import Formula, columns_of, parsed


class Define(Processor):
    """New columns from expressions over branches, other stages' columns and each other."""

    name = "define"

    columns: dict[str, Formula] = Field(min_length=1)
    """The expression of each new column, by name."""

    @model_validator(mode="after")
    def _computable(self) -> Self:
        for name in self.columns:
            reserved = name == "status" or name.partition("_")[0] in ("score", "pass")
            if reserved or not (name.isidentifier() and name.isascii()):
                raise ValueError(f"`{name}` cannot name a new column")
        try:
            self.order  # noqa: B018
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise ValueError(f"a column is defined by itself ({circle}); rename it") from None
        return self

    @cached_property
    def order(self) -> list[str]:
        """Each new column after those that it reads."""
        reads = {name: columns_of(text) for name, text in self.columns.items()}
        return [name for name in graphlib.TopologicalSorter(reads).static_order() if name in reads]

    def inputs(self) -> tuple[str, ...]:
        return tuple(c for c in columns_of(*self.columns.values()) if c not in self.columns)

    def outputs(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def transform(self, chunk: Columns) -> Columns:
        known = dict(chunk)
        for name in self.order:
            known[name] = parsed(self.columns[name])(known)
        return {name: known[name] for name in self.columns}


class ExpressionCut(Classifier):
    """Passes the events for which an expression is true, or reaches a threshold."""

    name = "expression"

    expression: Formula
    """A condition, or a number that is higher for signal."""
    threshold: FiniteFloat | None = None
    """The lowest value that passes, where the expression is a number."""

    def inputs(self) -> tuple[str, ...]:
        return columns_of(self.expression)

    def score(self, chunk: Columns) -> np.ndarray:
        values = parsed(self.expression).numbers(chunk)
        if self.threshold is None and values.dtype != bool:
            raise HepselError(
                f"The expression `{self.expression}` is a number, not a condition. "
                "Compare it with something, or give the option `threshold`."
            )
        return values.astype(np.float64)

    def cut(self, chunk: Columns) -> float:
        return 0.5 if self.threshold is None else self.threshold
