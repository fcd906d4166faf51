"""``compare``: measures every strategy of a result, and adds what it finds to the folder."""

import csv
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import take
from ..errors import HepselError
from ..files import write_atomically
from ..labels import LabelStore
from ..registry import create_stage
from ..report.plots import strategy_colours
from ..report.selection import energy_label
from ..report.text import unit_of
from ..result import Result
from ..stage import Merit
from ..step import blaming
from .known import Known, from_injection, from_labels, from_truth
from .observed import counted, line_survival, overlaps, speeds
from .records import Band, Comparison, Performance, Rank, Ranking, Strategy
from .scoring import performance, thresholds

BANDS_KEV = (5.0, 10.0, 20.0, 50.0, 100.0, np.inf)
MOST_BANDS = 12


def compare(
    result: Result | Path | str,
    *,
    truth: str | None = None,
    good: int = 0,
    truth_energy: str | None = None,
    labels: Path | str | None = None,
    injection: bool = False,
    bands: str | Sequence[float] | None = None,
    background: Path | str | None = None,
    merit: str | Merit | None = None,
    options: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare the strategies on the same events, and add that to the summary and the report.

    Classes come from the branch ``truth``, in which ``good`` marks the good events; else from
    the user's labels; else, or with ``injection``, from the injected events. ``bands`` are edges
    in ``truth_energy``: by default ``true_energy`` if there is a truth and the inputs have that
    branch, or else the measured energy. A ``background`` ranks the strategies by their expected
    limit, and ``merit`` by any other figure; ``options`` such as ``signal`` and ``exposure`` go
    to that figure's stage.
    """
    result = result if isinstance(result, Result) else Result(result)
    if not result.strategies:
        raise HepselError(f"{result.folder} has no strategies. Analyse with --strategies.")
    given = {"background": background and str(background), **(options or {})}
    stage = _merit(merit, {name: value for name, value in given.items() if value is not None})
    edges = _edges(bands, result)
    known = _choose(result, truth, good, truth_energy, labels, injection)
    if bands is not None and "energy" not in known.columns:
        raise HepselError(f"{result.folder} has no energy to make bands of. Give --truth-energy.")
    comparison = _measure(result, known, edges if "energy" in known.columns else [], stage)
    with write_atomically(result.folder / "comparison" / "comparison.csv") as temporary:
        _write_table(temporary, comparison)
        result.add({"comparison": comparison})
    return comparison


def _choose(
    result: Result, truth: str | None, good: int, energy: str | None, labels: Any, injection: bool
) -> Known:
    if sum([truth is not None, labels is not None, injection]) > 1:
        raise HepselError("Give only one of --truth, --labels and --injection.")
    if truth is not None:
        return from_truth(result, truth, good, energy)
    if good != 0:
        raise HepselError("--good is a value of the truth branch. Name that with --truth.")
    path = Path(labels) if labels else None
    if not (path or injection) and LabelStore.of(result).labels():
        path = result.folder
    if path and (known := from_labels(result, path, energy)):
        return known
    unusable = (
        f"No label in {path} can be used: training saw them, or they are unsure or set aside."
    )
    if labels:
        raise HepselError(f"{unusable} Label other events.")
    if energy:
        raise HepselError("--truth-energy does not apply to injected events. Add --truth.")
    return from_injection(result, [unusable] if path else [])


def _edges(bands: str | Sequence[float] | None, result: Result) -> list[float]:
    spectrum = result.config.spectrum
    if bands is None:
        if spectrum and unit_of(spectrum.label) != " keV":
            return np.linspace(spectrum.low, spectrum.high, 5).tolist()
        return [*BANDS_KEV]
    try:
        edges = [float(edge) for edge in (bands.split(",") if isinstance(bands, str) else bands)]
    except ValueError, TypeError:
        edges = []
    if not (2 <= len(edges) <= MOST_BANDS + 1 and all(a < b for a, b in itertools.pairwise(edges))):
        raise HepselError(
            f"--bands needs 2 to {MOST_BANDS + 1} rising edges, such as 5,10,20,inf, not `{bands}`."
        )
    return edges


def _band(name: str | None, low: float, high: float, kind: np.ndarray) -> Band:
    ends = [end if np.isfinite(end) else None for end in (low, high)]
    span = f"{low:g}–{high:g}" if None not in ends else f"< {high:g}" if ends[0] is None else ""
    good = int(np.count_nonzero(kind == 0))
    name = name or span or f"≥ {low:g}"
    return Band(name=name, low=ends[0], high=ends[1], good=good, anomalous=len(kind) - good)


def _score(result: Result, known: Known, edges: list[float]) -> Comparison:
    """What the events of known class say in each band."""
    events, warnings, colours = known.columns, [*known.warnings], strategy_colours(result)
    names = [name for name in colours if f"pass_{name}" in events]
    if lacking := [name for name in colours if name not in names]:
        warnings.append(
            f"Injection cannot make up the inputs of {', '.join(lacking)}: use --truth."
        )
    # Injection has no spectrum of its own, so its events below the bands would only dilute them.
    whole = (edges[0], edges[-1]) if known.reference == "injection" else (-np.inf, np.inf)
    spans = [(None, *ends) for ends in itertools.pairwise(edges)]
    bands, figures = [], {name: dict[str, Performance]() for name in names}
    for title, low, high in [*spans, ("all", *whole)]:
        unbounded = title and known.reference != "injection"
        inside = events if unbounded else take(events, _between(events["energy"], low, high))
        if len(inside["kind"]) or title:
            bands.append(_band(title, low, high, inside["kind"]))
            for name in names:
                figures[name][bands[-1].name] = performance(inside, name, known.kinds)
    description = known.description
    if "weight" in events:
        description += f" Events are weighted by `{result.config.weight}`"
        description += ", except in thresholds, accepted shares and overlaps."
    return Comparison(
        reference=known.reference,
        description=description,
        warnings=warnings,
        energy_label=energy_label(result),
        bands=bands,
        strategies={name: Strategy(colour=colours[name], bands=figures[name]) for name in names},
    )


def preview(result: Result) -> Comparison:
    """The bands by injection, which needs no file but the model."""
    return _score(result, from_injection(result), _edges(None, result))


def _measure(result: Result, known: Known, edges: list[float], merit: Merit | None) -> Comparison:
    scored = _score(result, known, edges)
    names, warnings = list(scored.strategies), [*scored.warnings]
    probe, found = result.model.injected, {}
    if probe and edges:
        found = thresholds(known.columns, names, np.array(probe["edges"]), probe["ceiling"])
    shared, rates, usable = overlaps(result), speeds(result), result.summary["cutflow"]["good"]
    strategies = {
        name: Strategy(
            colour=strategy.colour,
            bands=strategy.bands,
            threshold=found.get(name),
            accepted=counted(result.summary["strategies"][name]["accepted"], usable),
            also_accepted_by=shared[name],
            lines=line_survival(result, name),
            events_per_cpu_s=rates[name],
        )
        for name, strategy in scored.strategies.items()
    }
    ranking = _rank(result, merit, names, warnings) if merit else None
    return scored.model_copy(
        update={"strategies": strategies, "ranking": ranking, "warnings": warnings}
    )


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values >= low) & (values < high)


def _merit(merit: str | Merit | None, options: Mapping[str, Any]) -> Merit | None:
    if isinstance(merit, Merit) or not (merit or options):
        if options:
            raise HepselError("Give the options of a figure of merit to its own object.")
        return merit if isinstance(merit, Merit) else None
    stage = create_stage(merit or "expected_limit", options)
    if not isinstance(stage, Merit):
        raise HepselError(f"`{merit}` is no figure of merit. `hepsel plugins` lists those.")
    return stage


def _rank(result: Result, merit: Merit, names: Sequence[str], warnings: list[str]) -> Ranking:
    """A strategy that cannot be ranked is named in ``warnings``, unless none can."""
    records, errors = {}, {}
    for name in names:
        try:
            with blaming(merit):
                record = merit.evaluate(result, name)
                if record["value"] is None or not np.isfinite(record["value"]):
                    raise HepselError(f"`{merit.name}` has no finite value for it.")
                records[name] = record
        except HepselError as error:
            errors[name] = error
    if not records:
        raise next(iter(errors.values()), HepselError("There is no strategy to rank."))
    warnings += [f"`{name}` is not ranked. {error}" for name, error in errors.items()]
    first = next(iter(records.values()))
    ranks = [Rank(strategy=n, value=r["value"], band=r.get("band")) for n, r in records.items()]
    said = {name: record.get("assumptions", []) for name, record in records.items()}
    assumptions = [
        sentence if all(sentence in others for others in said.values()) else f"`{name}`: {sentence}"
        for name, sentences in said.items()
        for sentence in sentences
    ]
    return Ranking(
        merit=merit.name,
        label=first["label"],
        lower_is_better=first["lower_is_better"],
        ranks=sorted(ranks, key=lambda rank: rank.value, reverse=not first["lower_is_better"]),
        assumptions=list(dict.fromkeys(assumptions)),
    )


def _write_table(path: Path, comparison: Comparison) -> None:
    """The user's text never starts a cell, where a spreadsheet would run it."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["reference", "strategy", "low", "high", "quantity", "value", "error"])
        for name, strategy in comparison.strategies.items():
            for band in comparison.bands:
                found = strategy.bands[band.name]
                overall = ("efficiency", "leakage", "leakage_at_90", "auc")
                figures = {quantity: getattr(found, quantity) for quantity in overall}
                figures |= {f"leakage of {kind}": x for kind, x in found.leakage_by_kind.items()}
                table.writerows(
                    [comparison.reference, name, band.low, band.high, quantity, x.value, x.error]
                    for quantity, x in figures.items()
                    if np.isfinite(x.value)
                )
