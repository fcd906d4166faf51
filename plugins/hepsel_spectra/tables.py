"""Fit results in words and tables, for the report and the terminal."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

from hepsel.report import Table

Record = Mapping[str, Any]


def has_failed(record: Record) -> bool:
    """Whether an entry of a summary's ``fits`` holds an error in place of results."""
    return record.get("converged") is False and "error" in record


def with_error(value: float | None, error: float | None, sign: str = "") -> str:
    """A value rounded to the second digit of its error."""
    if value is None or not math.isfinite(value):
        return "–"
    if not error or not math.isfinite(error):
        return f"{value:{sign}.3g} (fixed)"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    if decimals > 7:
        power = math.floor(math.log10(max(abs(value), error)))
        return f"({with_error(value / 10**power, error / 10**power, sign)})e{power}"
    return f"{value:{sign}z.{decimals}f} ± {error:.{decimals}f}"


def goodness(record: Record) -> str:
    """χ², degrees of freedom and p-value."""
    if record["p_value"] is None:
        return "too few counts"
    p_value = f"= {record['p_value']:.2g}" if record["p_value"] > 1e-6 else "< 1e-6"
    return f"{record['chi2']:.0f}/{record['ndf']}, p {p_value}"


def lines_table(lines: list[Record]) -> Table:
    """Each fitted line."""
    on_file = ["File's scale [keV]"] * ("file_keV" in lines[0])
    return Table(
        "Fitted lines. A width marked fixed comes from the resolution curve.",
        ["Line [keV]", *on_file, "Fitted [keV]", "Residual", "FWHM [keV]", "Area", "χ²/ndf"],
        [
            [
                f"{line['true_keV']:.3f}" + " (held out)" * line["held_out"],
                *(f"{line['file_keV']:.2f}" for _ in on_file),
                with_error(line["fitted_keV"], line["fitted_error_keV"]),
                f"{line['residual_keV']:+z.2f}",
                with_error(line["fwhm_keV"], line["fwhm_error_keV"]),
                with_error(line["area"], line["area_error"]),
                goodness(line),
            ]
            for line in lines
        ],
    )


def selection_table(effects: Mapping[str, Record], folded: bool = False) -> Table:
    """Each line before and after each selection."""

    def pair(line: Record, value: str, error: str) -> list[str]:
        return [with_error(line[when][value], line[when][error]) for when in ("before", "after")]

    rows = [
        [
            *[strategy] * (len(effects) > 1),
            f"{line['true_keV']:.1f}",
            *pair(line, "fwhm_keV", "fwhm_error_keV"),
            *pair(line, "s_over_root_b", "s_over_root_b_error"),
            _percent(line["gain"]),
            _percent(line["gain_in_same_window"], line["gain_in_same_window_error"]),
        ]
        for strategy, effect in effects.items()
        for line in effect["lines"]
    ]
    shares = [f"{name} rejects {effect['rejected_share']:.1%}" for name, effect in effects.items()]
    return Table(
        f"The lines before and after the selection: {', '.join(shares)} of all events. S/√B is "
        "taken within ±2σ, where that holds a background count. The last column keeps the "
        "earlier window, so the noise in the widths does not enter it.",
        [
            *["Selection"] * (len(effects) > 1),
            *("Line [keV]", "FWHM before", "after", "S/√B before", "after", "Gain", "Same window"),
        ],
        rows,
        folded,
    )


def _percent(value: float | None, error: float | None = None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:+.1%}" + (f" ± {error:.1%}" if error else "")


def parameters_table(name: str, record: Record) -> Table:
    """The parameters of any fitter, or else the plain entries of its record."""
    parameters = record.get("parameters")
    entries = {**record, **(parameters if isinstance(parameters, dict) else {})}
    rows = []
    for key, entry in entries.items():
        if isinstance(entry, dict) and entry.keys() == {"value", "error"}:
            rows.append([key, with_error(entry["value"], entry["error"])])
        elif isinstance(entry, str | int | float):
            rows.append([key, f"{entry:.6g}" if isinstance(entry, float) else str(entry)])
    return Table(f"Results of the fitter {name}", ["Quantity", "Value"], rows)


def provenance_table(provenance: Record) -> Table:
    """The input and the stages of ``hepsel fit``."""
    rows = [[key, provenance[key]] for key in ("hepsel", "input", "column") if provenance[key]]
    rows += [["SHA-256 of the counts", digest] for digest in provenance["counts_sha256"]]
    for name, stage in provenance["stages"].items():
        options = (f"{k} = {value}" for k, value in stage["options"].items() if value is not None)
        rows.append([f"{name} v{stage['version']}", ", ".join(options)])
    return Table("What was fitted, and how", ["Item", "Value"], rows)


def scale_sentences(calibration: Record, unit: str) -> list[str]:
    """The calibration's formula and its checks."""
    values = calibration["coefficients"]
    if not calibration["points"]:
        return [
            f"The energy scale is taken as given: E = {values[1]:g} × {unit} {values[0]:+g} keV."
        ]
    terms = [
        (text if (text := with_error(value, error))[0] == "(" else f"({text})") + power
        for value, error, power in zip(
            values, calibration["errors"], ("", f" × {unit}", f" × {unit}²"), strict=False
        )
        if error
    ]
    sentences = [f"E [keV] = {' + '.join(terms)}, from {len(calibration['points'])} lines."]
    if not (offset := calibration["free_offset_keV"])["used"]:
        free = with_error(offset["value"], offset["error"], "+")
        sentences.append(f"The offset is held at zero; left free it would be {free} keV.")
    if bow := calibration["non_linearity"]:
        size = with_error(bow["bow_keV"], bow["error_keV"], "+")
        sentences.append(f"Non-linearity: a parabola through the lines bows by {size} keV.")
    else:
        sentences.append("Two lines cannot test the linearity.")
    return sentences


def held_out_residuals(lines: list[Record]) -> list[tuple[str, str]]:
    """(label, value) for each held-out line, with the scale's error included."""
    return [
        (
            f"Held-out {line['true_keV']:.1f} keV line, fitted − true",
            with_error(
                line["residual_keV"],
                math.hypot(line["fitted_error_keV"], line["scale_error_keV"]),
                "+",
            )
            + " keV",
        )
        for line in lines
        if line["held_out"]
    ]


def file_unit(summary: Record) -> str:
    """What the axis of a fitted file counts, as a factor in the calibration's formula."""
    return "the file's keV" if summary["file_unit"] == "keV" else "channel"


def as_text(summary: Record) -> str:
    """What ``hepsel fit`` prints."""
    parts = scale_sentences(summary["calibration"], file_unit(summary))
    tables = [lines_table(summary["lines"])] if summary["lines"] else []
    if "selection_effect" in summary:
        tables.append(selection_table(summary["selection_effect"]))
    for name, record in summary["fits"].items():
        if name == "global" and not has_failed(record):
            parts.append(f"Global fit: χ²/ndf = {goodness(record)}.")
        elif name != "peaks" and not has_failed(record):
            tables.append(parameters_table(name, record))
    parts += [f"{label}: {value}." for label, value in held_out_residuals(summary["lines"])]
    for table in tables:
        rows = [table.header, *table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        parts += ["", *textwrap.wrap(table.caption, 100)]
        parts += ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*parts, "", *(f"Warning: {text}" for text in summary["warnings"])]).rstrip()
