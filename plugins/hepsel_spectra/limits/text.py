"""A limit's record in words, for the terminal, the report and the figures."""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]
_DERIVED = {
    "beta2_over_2": "β²/2 < {:.3g}",
    "atom_lifetime_s": "lifetime of an atom > {:.3g} s",
    "lambda_over_rc2_per_s_m2": "λ/r_C² < {:.3g} 1/(s m²)",
}


def qualifier(record: Record) -> str:
    """What no quotation of the limit may leave out."""
    notes = ["expected"] * (record["value"] is None) + ["idealised"] * record["idealised"]
    return ", ".join([f"{100 * record['confidence_level']:g}% CL", *notes])


def title(record: Record) -> str:
    if "scan" in record:
        first, last = (record["scan"][end]["energy_keV"] for end in (0, -1))
        return f"{record['signal']} from {first:g} to {last:g} keV"
    if record["energy_keV"] is not None:
        return f"{record['signal']} at {record['energy_keV']:g} keV"
    return record["key"].removesuffix("_expected")


def quoted(record: Record) -> float:
    """The observed limit, or the expected one where that is all there is."""
    return record["expected"] if record["value"] is None else record["value"]


def statement(record: Record) -> str:
    relation = "<" if record["bound"] == "upper" else ">"
    value = f"{quoted(record):.3g} {record['unit']}".strip()
    return f"{record['parameter']} {relation} {value} ({qualifier(record)})"


def facts(record: Record) -> list[tuple[str, str]]:
    """Labelled values that go with the statement."""
    bands = "; ".join(
        "±{}σ: {:.3g} to {:.3g}".format(sigmas, *record[f"expected_{sigmas}_sigma"])
        for sigmas in (1, 2)
    )
    forms = [
        _DERIVED.get(name, f"{name} = {{:.3g}}").format(value)
        for name, value in record["derived"].items()
    ]
    low, high = record["range_keV"]
    counts = "" if record["value"] is None else f"{record['observed_counts']} accepted by "
    rows = [
        ("Also", f"{'; '.join(forms)} ({qualifier(record)})" if forms else ""),
        ("Weakest at", f"{record['energy_keV']:g} keV" if "scan" in record else ""),
        ("Expected", f"{record['expected']:.3g} ({bands})"),
        ("Events", f"{counts}{record['strategy']} from {low:g} to {high:g} keV"),
        ("Signal at the limit", f"{record['signal_events']:.2f} events ({record['method']})"),
        ("Background", record["background"]),
        ("Exposure", f"{record['exposure_kg_day']:.6g} kg day"),
        ("Workspace", record["workspace"]),
    ]
    return [(label, value) for label, value in rows if value]


def as_text(record: Record) -> str:
    return "\n".join(
        [
            f"{title(record)}: {statement(record)}",
            *(f"  {label:<20} {value}" for label, value in facts(record)),
            "Assumptions",
            *(f"  - {sentence}" for sentence in record["assumptions"]),
            *(f"Warning: {sentence}" for sentence in record["warnings"]),
        ]
    )
