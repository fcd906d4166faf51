"""What a comparison finds, as ``comparison`` in summary.json holds it."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ..report.text import unit_of

Number = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
"""NaN, or null in JSON, where there were no events to measure it on."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Measured(_Record):
    """A number and its standard error."""

    value: Number = math.nan
    error: Number = math.nan


class Band(_Record):
    """A range of energy. An end that is None is open."""

    name: str
    low: float | None
    high: float | None
    good: int
    anomalous: int


class Performance(_Record):
    """One strategy in one band. Shares are from 0 to 1."""

    efficiency: Measured
    leakage: Measured
    leakage_at_90: Measured
    """With the cut moved to keep 90% of the band's good events."""
    auc: Measured
    leakage_by_kind: dict[str, Measured]
    roc_efficiency: list[float]
    roc_leakage: list[float]


class Threshold(_Record):
    """None means that there is none. ``low`` to ``high`` holds 68% of resampled thresholds."""

    value: float | None
    low: float | None
    high: float | None
    at_most: bool = False
    """Below ``value`` there are too few events to tell."""


class Survival(_Record):
    """The shares of a line, and of the continuum beside it, that a strategy accepts."""

    energy: float
    line: Measured
    continuum: Measured


class Strategy(_Record):
    """Everything about one strategy."""

    colour: str
    bands: dict[str, Performance]
    threshold: Threshold | None = None
    """None where the analysis has no probe to define one, or there are too few events."""
    accepted: Measured = Measured()
    """The share of the run's usable events."""
    also_accepted_by: dict[str, Measured] = {}
    """The share of its accepted events that each strategy accepts too."""
    lines: list[Survival] = []
    events_per_cpu_s: Measured = Measured()


class Rank(_Record):
    """One strategy's figure of merit."""

    strategy: str
    value: float
    band: tuple[Number, Number] | None = None
    """The range of one standard deviation."""


class Ranking(_Record):
    """Strategies by a figure of merit, the best first."""

    merit: str
    label: str
    lower_is_better: bool
    ranks: list[Rank]
    assumptions: list[str]


class Comparison(_Record):
    """All strategies on the same events."""

    reference: Literal["truth", "labels", "injection"]
    description: str
    """Which events were used, and what gave their class and energy."""
    warnings: list[str]
    energy_label: str
    bands: list[Band]
    """The last one is the whole range."""
    strategies: dict[str, Strategy]
    ranking: Ranking | None = None

    @property
    def unit(self) -> str:
        return unit_of(self.energy_label)

    @property
    def colours(self) -> dict[str, str]:
        return {name: strategy.colour for name, strategy in self.strategies.items()}

    def text(self, full: bool = False) -> str:
        """The main tables, or all of them."""
        from ..report.text import plain_text
        from .tables import describe

        return plain_text(describe(self, full))

    def __str__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from ..report.page import blocks_html
        from .tables import describe

        return blocks_html(describe(self, full=True))
