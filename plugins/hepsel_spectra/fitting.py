"""Calibrate and fit a spectrum from any source: the Python side of ``hepsel fit``."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from hist import Hist
from pydantic import ValidationError

import hepsel
from hepsel import Fitter, HepselError

from .binned import Binned, about
from .calibration import Calibration
from .global_fit import GlobalFit
from .lines import parse_lines
from .measure import measure_lines
from .peaks import Peaks, line_entries
from .reading import as_hist, read_spectrum
from .scale import calibrate, calibration_warnings, known_scale, to_keV
from .selection import selection_effect
from .table_spectrum import keV_per_unit
from .tables import has_failed

DEFAULT_FITTERS = (Peaks.name, GlobalFit.name)
_OWN_STAGES = {stage.name: stage for stage in (Calibration, Peaks, GlobalFit)}


@dataclass(frozen=True)
class SpectrumFit:
    """The calibrated spectrum, and the content of summary.json."""

    summary: dict[str, Any]
    spectrum: Hist
    before: Hist | None = None
    """The calibrated spectrum before the selection, where one was given."""

    @property
    def lines(self) -> list[dict[str, Any]]:
        """Each fitted line, with ``true_keV``, ``fitted_keV``, ``fwhm_keV`` and ``area``."""
        return self.summary["lines"]


def fit_spectrum(
    spectrum: str | Path | Hist,
    lines: str | Sequence[float],
    output: str | Path | None = None,
    *,
    column: str | None = None,
    before: str | Hist | None = None,
    fitters: Sequence[str] = DEFAULT_FITTERS,
    options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> SpectrumFit:
    """Calibrate on ``lines``, run the ``fitters``, and write a summary and report to ``output``.

    ``before`` is the spectrum without the selection, or its column in the same file.
    ``options`` go to the calibration and the fitters, as ``name`` or ``stage.name``.
    """
    given = {"lines": lines if isinstance(lines, str) else list(lines), **(options or {})}
    calibration, *stages = _create_stages(fitters, given)
    path = None if isinstance(spectrum, Hist) else Path(spectrum)
    raw = spectrum if isinstance(spectrum, Hist) else read_spectrum(spectrum, column)
    if isinstance(before, str):
        if path is None:
            raise HepselError("With a histogram to fit, `before` must be a histogram too.")
        before = read_spectrum(path, before)
    try:
        fit = _fit(raw, before, calibration, stages)
    except HepselError as error:
        raise HepselError(f"{path or 'The spectrum'}: {error}") from None
    fit.summary["provenance"] = {
        "hepsel": version("hepsel"),
        "input": str(path.resolve()) if path else None,
        "column": about(raw).get("column"),
        "counts_sha256": [_fingerprint(each) for each in (raw, before) if each is not None],
        "stages": {
            stage.name: {"version": stage.version, "options": stage.model_dump(mode="json")}
            for stage in (calibration, *stages)
        },
    }
    if output is not None:
        _write(fit, path, Path(output), overwrite)
    return fit


def _create_stages(names: Sequence[str], options: dict[str, Any]) -> list[Any]:
    """The calibration, then the fitters. Other plugins load only if one of theirs is named."""
    fields: dict[str, Mapping[str, Any]] = {Calibration.name: Calibration.model_fields}
    known: dict[str, Any] = {name: _OWN_STAGES[name].model_fields for name in DEFAULT_FITTERS}
    if not known.keys() >= set(names):
        known = {info.name: info.options for info in hepsel.plugins() if info.kind == Fitter.kind}
    for name in names:
        if name not in known:
            raise hepsel.unknown("fitter", name, known)
        fields[name] = known[name]
    valid = {key for name in fields for field in fields[name] for key in (field, f"{name}.{field}")}
    for key in options.keys() - valid:
        raise hepsel.unknown("option", key, valid)
    return [
        _create(name, {f: options[k] for f in own for k in (f, f"{name}.{f}") if k in options})
        for name, own in fields.items()
    ]


def _create(name: str, options: dict[str, Any]) -> Any:
    if name not in _OWN_STAGES:
        return hepsel.create_stage(name, options)
    stage = _OWN_STAGES[name]
    try:
        return stage(**options)
    except ValidationError as error:
        raise hepsel.invalid_options(error, f"stage `{name}`", stage.model_fields) from None


def _fit(
    raw: Hist, before: Hist | None, calibration: Calibration, fitters: list[Fitter]
) -> SpectrumFit:
    lines, counts = parse_lines(calibration.lines), _recorded_counts(raw)
    in_keV = keV_per_unit(raw.axes[0].label) == 1
    if calibration.gain is not None:
        scale = known_scale(calibration.gain, calibration.offset_keV)
    elif in_keV and len(lines.calibrating) == 1:
        scale = known_scale(1.0, 0.0)
    else:
        scale = calibrate(counts, lines, calibration.offset or "free", calibration.degree, in_keV)
    edges = to_keV(scale["coefficients"], counts.edges)
    spectrum = as_hist(edges, counts.counts, **about(raw))
    summary: dict[str, Any] = {
        "command": "fit",
        "counts": float(counts.counts.sum()),
        "live_time_s": about(raw).get("live_time_s"),
        "file_unit": "keV" if in_keV else "channel",
        "calibration": scale,
        "lines": [],
        "resolution": scale.get("resolution"),
        "fits": {},
        "warnings": calibration_warnings(scale),
    }
    for fitter in fitters:
        _add_fit(summary, fitter, spectrum)
    if fitters and all(map(has_failed, summary["fits"].values())):
        raise HepselError(" ".join(summary["warnings"][-len(fitters) :]))
    if in_keV and scale["points"]:
        _compare_file_scale(summary, counts.edges, edges)
    if before is not None:
        unselected = _recorded_counts(before)
        if not np.array_equal(unselected.edges, counts.edges) or any(
            unselected.counts < counts.counts
        ):
            raise HepselError("--before must have the same bins, and no fewer counts in any.")
        before = as_hist(edges, unselected.counts, **about(raw))
        total = Binned.of(before)
        effect = selection_effect(total, Binned.of(spectrum), measure_lines(total, lines)[0], lines)
        summary["selection_effect"] = {about(raw).get("column") or "selection": effect}
    return SpectrumFit(summary, spectrum, before)


def _recorded_counts(spectrum: Hist) -> Binned:
    counts = spectrum.values()
    variances = spectrum.variances()
    weighted = about(spectrum).get("weighted") or (
        variances is not None and not np.allclose(variances, counts)
    )
    if spectrum.ndim != 1 or weighted or np.any((counts != np.round(counts)) | (counts < 0)):
        raise HepselError(
            "A Poisson fit needs one axis and whole counts, not weights or rates. "
            "Give the counts as recorded."
        )
    return Binned.of(spectrum)


def _add_fit(summary: dict[str, Any], fitter: Fitter, spectrum: Hist) -> None:
    try:
        record = dict(fitter.fit(spectrum.copy()))
    except Exception as error:  # a plugin's fault must not cost the other fits
        cause = str(error) if isinstance(error, HepselError) else repr(error)
        warning = f"The fit `{fitter.name}` failed: {cause}"
        record = {"converged": False, "error": cause, "warnings": [warning]}
    if fitter.name == "peaks" and not has_failed(record):
        entries = line_entries(record, summary["calibration"])
        summary.update(lines=entries["lines"], resolution=entries["resolution"])
        record = entries["fits"]["peaks"] | {"warnings": entries["warnings"]}
    summary["warnings"] += record.pop("warnings", [])
    summary["fits"][fitter.name] = record


def _compare_file_scale(summary: dict[str, Any], file_edges: np.ndarray, edges: np.ndarray) -> None:
    for row in summary["lines"]:
        row["file_keV"] = float(np.interp(row["fitted_keV"], edges, file_edges))
    points = summary["calibration"]["points"]
    shifts = np.array([point["position"] - point["true_keV"] for point in points])
    summary["file_scale"] = {
        "true_keV": [point["true_keV"] for point in points],
        "shift_keV": shifts.tolist(),
    }
    allowed = [max(3 * point["error_keV"], 0.3 * point["fwhm_keV"]) for point in points]
    if np.any(np.abs(shifts) > allowed):
        sizes, side = np.abs(shifts), "low" if shifts[0] < 0 else "high"
        amount = f"{sizes.min():.1f} to {sizes.max():.1f} keV {side}"
        if shifts.min() * shifts.max() < 0:
            amount = f"off by {shifts.min():+.1f} to {shifts.max():+.1f} keV"
        summary["warnings"].insert(
            0, f"The file's energy scale is {amount}. All results are on the corrected scale."
        )


def _fingerprint(spectrum: Hist) -> str:
    return hashlib.sha256(np.r_[spectrum.axes[0].edges, spectrum.values()].tobytes()).hexdigest()


def _write(fit: SpectrumFit, source: Path | None, output: Path, overwrite: bool) -> None:
    from hepsel.report import write_report

    from .sections import fit_sections

    if (
        source
        and output.resolve() in (source.resolve(), source.resolve().parent)
        and (output / "spectra.root").exists()
    ):
        raise HepselError(f"{output} holds the analysis to fit. Give -o another folder.")
    with hepsel.claim_folder(output, fit.summary["provenance"], overwrite) as folder:
        title = f"Fit of {source.name if source else 'a spectrum'}"
        write_report(folder, title, fit_sections(fit), fit.summary["warnings"])
        hepsel.write_summary(folder, fit.summary)
