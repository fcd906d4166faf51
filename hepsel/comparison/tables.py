"""A comparison in words and tables, for the terminal, a notebook and the report alike."""

from collections.abc import Callable

from ..report.section import Table
from ..report.text import MISSING, is_missing, measured, percent
from .records import Comparison, Measured, Performance, Threshold


def _points(share: Measured) -> str:
    return percent(share.value, share.error, unit="")


def band_title(comparison: Comparison, name: str) -> str:
    return "All" if name == "all" else name + comparison.unit


def _threshold(threshold: Threshold | None, unit: str) -> str:
    if threshold is None:
        return MISSING
    low, high = threshold.low, threshold.high
    text = "none" if threshold.value is None else f"{threshold.value:g}{unit}"
    if threshold.at_most:
        return f"≤ {text}"
    if low is None or low == high:
        return text
    return f"{text} (≥ {low:g})" if high is None else f"{text} ({low:g}–{high:g})"


def _speed(rate: Measured) -> str:
    return measured(rate.value, rate.error, 1e-3)


def overview(comparison: Comparison) -> Table:
    rows = [
        (
            name,
            _threshold(strategy.threshold, comparison.unit),
            measured(strategy.bands["all"].auc.value, strategy.bands["all"].auc.error),
            _points(strategy.accepted),
            _speed(strategy.events_per_cpu_s),
        )
        for name, strategy in comparison.strategies.items()
    ]
    header = ("Strategy", "Threshold (68%)", "AUC", "Run accepted [%]", "1000 events / CPU s")
    return Table("Overview", header, rows)


def by_band(comparison: Comparison) -> list[Table]:
    """Efficiency, leakage, leakage at equal efficiency, and the area under the ROC curve."""
    bands = comparison.bands
    header = ("Strategy", *(band_title(comparison, band.name) for band in bands))

    def table(caption: str, text: Callable[[Performance], str], counted: str = "") -> Table:
        rows: list[tuple[object, ...]] = [
            (name, *(text(strategy.bands[band.name]) for band in bands))
            for name, strategy in comparison.strategies.items()
        ]
        if counted:
            rows.append(("(events)", *(getattr(band, counted) for band in bands)))
        return Table(caption, header, rows)

    return [
        table("Good events kept [%]", lambda x: _points(x.efficiency), "good"),
        table("Anomalies passed [%]", lambda x: _points(x.leakage), "anomalous"),
        table("Anomalies passed at 90% efficiency [%]", lambda x: _points(x.leakage_at_90)),
        table("Area under the ROC curve", lambda x: measured(x.auc.value, x.auc.error)),
    ]


def by_kind(comparison: Comparison) -> list[Table]:
    shares = [strategy.bands["all"].leakage_by_kind for strategy in comparison.strategies.values()]
    kinds = [kind for kind, x in next(iter(shares), {}).items() if not is_missing(x.value)]
    rows = [(kind, *(_points(share[kind]) for share in shares)) for kind in kinds]
    caption = "Anomalies passed [%], by kind, over all bands"
    return [Table(caption, ("Kind", *comparison.strategies), rows)] if len(rows) > 1 else []


def lines(comparison: Comparison) -> list[Table]:
    rows = [
        (
            f"{same[0].energy:.1f}{comparison.unit}" if part == "line" else "",
            part,
            *(_points(getattr(survival, part)) for survival in same),
        )
        for same in zip(*(each.lines for each in comparison.strategies.values()), strict=True)
        for part in ("line", "continuum")
    ]
    caption = "The run's lines and the continuum beside them: share accepted [%]"
    return [Table(caption, ("Energy", "Part", *comparison.strategies), rows)] if rows else []


def overlap(comparison: Comparison) -> list[Table]:
    names = list(comparison.strategies)
    rows = [
        (name, *(_points(strategy.also_accepted_by.get(other, Measured())) for other in names))
        for name, strategy in comparison.strategies.items()
    ]
    caption = "Of the run's events that the row accepts, the share that the column accepts too [%]"
    return [Table(caption, ("Strategy", *names), rows)] if len(names) > 1 else []


def ranking(comparison: Comparison) -> list[Table]:
    if (found := comparison.ranking) is None:
        return []
    best = found.ranks[0].value
    rows = [
        (
            f"{place}. {rank.strategy}",
            f"{rank.value:.3g}",
            "{:.3g} to {:.3g}".format(*sorted(rank.band)) if rank.band else None,
            f"{rank.value / best:.2f}" if best else None,
        )
        for place, rank in enumerate(found.ranks, 1)
    ]
    caption = (
        f"Ranking by {found.label}; {'lower' if found.lower_is_better else 'higher'} is better"
    )
    return [Table(caption, ("Strategy", "Value", "±1σ", "Relative to the best"), rows)]


def assumptions(comparison: Comparison) -> list[Table]:
    said = [(text,) for text in (comparison.ranking.assumptions if comparison.ranking else [])]
    return [Table("What the ranking assumes", ("Assumption",), said, folded=True)] if said else []


def opening(comparison: Comparison) -> list[str | Table]:
    warnings = [f"Warning: {sentence}" for sentence in comparison.warnings]
    return [comparison.description, *warnings, overview(comparison)]


def describe(comparison: Comparison, full: bool) -> list[str | Table]:
    """Everything but the figures, or what fits on a screen."""
    *bands, areas = by_band(comparison)
    if not full:
        return [*opening(comparison), *bands, *ranking(comparison)]
    parts = (by_kind, lines, overlap, ranking, assumptions)
    return [*opening(comparison), *bands, areas, *(x for part in parts for x in part(comparison))]
