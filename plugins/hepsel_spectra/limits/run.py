"""From an analysed run to a limit, and from the limit to the run's folder."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

import hepsel
from hepsel import HepselError

from .cls import Agreement, UpperLimit, agreement, upper_limit
from .curves import read_curve
from .measurement import Measurement, measure
from .options import POLYNOMIAL_DEGREES, LimitOptions
from .record import describe, describe_point, scan_warnings
from .response import Response
from .search import BlindedError, MisfitError, Search, build_search
from .signals import Line, SignalModel, create_signal
from .template import Template, load_template
from .workspace import build_workspace

if TYPE_CHECKING:
    from hepsel import Result

REFUSED_P_VALUE = 1e-6
"""A background model that fits worse than this, about 5σ, gives no limit."""


@dataclass(frozen=True)
class Limit:
    """A limit: its entry in summary.json, and its pyhf workspace."""

    record: dict[str, Any]
    workspace: dict[str, Any]

    @property
    def value(self) -> float | None:
        """The observed limit; None where only the expected one was asked for."""
        return self.record["value"]


@dataclass(frozen=True)
class Outcome:
    """One search, and what came of it."""

    signal: SignalModel
    options: LimitOptions
    search: Search
    events: UpperLimit
    fit: Agreement | None

    @property
    def quoted_events(self) -> float:
        return self.events.expected[2] if self.options.expected_only else self.events.observed


def set_limit(result: Result | str | Path, strategy: str | None = None, **options: Any) -> Limit:
    """Compute a limit and add it to the result's folder: workspace, summary and report."""
    result = hepsel.Result(result) if isinstance(result, str | Path) else result
    limit = compute_limit(result, strategy, **options)
    with hepsel.write_atomically(result.folder / limit.record["workspace"]) as temporary:
        temporary.write_text(json.dumps(limit.workspace, indent=1), encoding="utf-8")
        # Read again: another limit may have been added while this one was computed.
        limits = hepsel.Result(result.folder).summary.get("limits", {})
        result.add({"limit": limit.record, "limits": limits | {limit.record["key"]: limit.record}})
    return limit


def compute_limit(
    result: Result | str | Path, strategy: str | None = None, **options: Any
) -> Limit:
    """A limit on an analysed run; nothing is written. ``options`` are those of ``LimitOptions``."""
    try:
        chosen = LimitOptions(**options)
    except ValidationError as error:
        raise hepsel.invalid_options(error, "the limit", LimitOptions.model_fields) from None
    result = hepsel.Result(result) if isinstance(result, str | Path) else result
    run = measure(result, strategy)
    return limit_on(run, chosen, load_template(result, run, chosen))


def limit_on(run: Measurement, options: LimitOptions, template: Template | None = None) -> Limit:
    """The limit on a measurement, given the template that the options name."""
    signal = create_signal(options.signal, options.signal_options)
    _check_options(options, signal)
    response = _response(run, options)
    if not response.fwhm_kev and (options.scan or signal.line_kev() or options.background_lines):
        raise HepselError("The run has no resolution curve, and a line needs one. Give --fwhm.")

    if options.scan:
        outcomes, skipped = _scan(run, response, signal, options, template)
    else:
        outcomes, skipped = [_search(run, response, signal, options, template)], []
    # A scan is quoted by its weakest point, the one limit that holds at all its energies.
    outcome = max(outcomes, key=lambda each: each.quoted_events / each.search.events_per_strength)
    record = describe(outcome, run, response, template)
    key = f"{signal.name}_scan" if options.scan else signal.key()
    key = re.sub(r"[^\w.+-]", "_", key) + "_expected" * options.expected_only
    record |= {"key": key, "workspace": f"workspace_{key}.json"}
    record["options"] = options.model_dump(mode="json", exclude_defaults=True)
    if options.scan:
        record |= {"scan": [describe_point(each) for each in outcomes], "skipped_keV": skipped}
        record["assumptions"] = [*_scan_notes(outcomes, options, skipped), *record["assumptions"]]
        record["warnings"] += scan_warnings(record["scan"])
    name = key + "_idealised" * record["idealised"]
    return Limit(record, build_workspace(outcome.search.counting, outcome.quoted_events, name))


def _check_options(options: LimitOptions, signal: SignalModel) -> None:
    """An option that would do nothing is a misunderstanding, so it is refused."""
    fitted = options.background in POLYNOMIAL_DEGREES
    binned = options.background not in ("none", "sidebands")
    for names, allowed, needs in (
        (
            ("background_column", "background_exposure", "background_uncertainty"),
            options.has_template,
            "a template as --background",
        ),
        (
            ("before_selection", "anomalous_share"),
            options.has_template,
            "a template as --background",
        ),
        (("background_lines",), fitted, "a fitted --background, such as linear"),
        (("bins",), binned or options.bins == 1, "a template or a polynomial as --background"),
        (("expected_only",), options.background != "none", "a --background to expect counts from"),
        (("scan",), isinstance(signal, Line) and not signal.energy, "--signal line, no --energy"),
    ):
        for name in names:
            if not allowed and getattr(options, name) != LimitOptions.model_fields[name].default:
                raise HepselError(f"--{name.replace('_', '-')} needs {needs}.")
    if options.background == "sidebands" and not options.scan and signal.line_kev() is None:
        raise HepselError(f"Side bands are for a line, and `{signal.name}` is a continuum.")


def _response(run: Measurement, options: LimitOptions) -> Response:
    exposure = options.exposure_kg_day(run.live_time_s)
    given = {"trigger": options.trigger_efficiency, "detection": options.detection_efficiency}
    tables = {
        name: read_curve(source, f"{name} efficiency", ("efficiency", "eff", name), at_most=1)
        for name, source in given.items()
        if source is not None
    }
    fwhm = (lambda energy: np.full_like(energy, options.fwhm)) if options.fwhm else run.fwhm_kev
    return Response(exposure, run.efficiency, tables, fwhm)


def _search(
    run: Measurement,
    response: Response,
    signal: SignalModel,
    options: LimitOptions,
    template: Template | None,
) -> Outcome:
    search = build_search(run, response, signal, options, template)
    fit = agreement(search.checked) if search.checked and options.background != "none" else None
    if fit and fit.p_value is not None and fit.p_value < REFUSED_P_VALUE:
        remedy = (
            "Check the template's size, --background-exposure and --before-selection"
            if template
            else "Name the lines in the range with --background-lines, or change --range"
        )
        raise MisfitError(
            f"The background `{options.background}` does not describe the counts from "
            f"{search.edges_kev[0, 0]:g} to {search.edges_kev[-1, 1]:g} keV "
            f"(p = {fit.p_value:.1g}), so a limit would be wrong. {remedy}; "
            "--background none is always valid."
        )
    events = upper_limit(search.counting, options.level, options.toys)
    return Outcome(signal, options, search, events, fit)


def _scan(
    run: Measurement,
    response: Response,
    signal: SignalModel,
    options: LimitOptions,
    template: Template | None,
) -> tuple[list[Outcome], list[float]]:
    """The searches, and the energies that allow none."""
    assert options.scan is not None
    step_kev = max(round(float(response.sigma_kev(options.scan[0])), 1), 0.1)
    outcomes, skipped = [], []
    for energy in hepsel.progress(options.scan_energies(step_kev), "Scanning"):
        line = signal.model_copy(update={"energy": energy})
        try:
            try:
                outcomes.append(_search(run, response, line, options, template))
            except MisfitError:
                if options.expected_only:
                    raise
                safe = options.model_copy(update={"background": "none", "bins": 1, "range": None})
                outcomes.append(_search(run, response, line, safe, None))
        except BlindedError, MisfitError:
            skipped.append(energy)
    if not outcomes:
        raise HepselError(
            "Every energy of the scan is blinded or has no background that fits. "
            "Search one of them with --energy to see why."
        )
    return outcomes, skipped


def _scan_notes(outcomes: list[Outcome], options: LimitOptions, skipped: list[float]) -> list[str]:
    notes = [
        f"The limit is the weakest of {len(outcomes)} energies, and what follows describes that "
        "one. Significances are local: they ignore the number of energies tried."
    ]
    if misfits := sum(each.options.background != options.background for each in outcomes):
        notes.append(f"At {misfits} energies the background did not fit, so none is subtracted.")
    if skipped:
        notes.append(f"{len(skipped)} energies have no limit: they are blinded, or nothing fits.")
    return notes
