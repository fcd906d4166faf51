"""Seeded checks of the fits and the calibration against simulated truth.

    python benchmarks/fit_study.py [--toys 200] [pulls] [matching] [drift]

Spectra are drawn event by event, with none of the fitters' own shape functions.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator

import hist
import numpy as np

import hepsel
from hepsel_spectra import EMITTERS, PRESETS, Calibration, GlobalFit, Peaks, fit_spectrum

Rng = np.random.Generator
Areas = dict[float, float]
RADON = {46.539: 450, 238.632: 150, 241.995: 80, 295.224: 200, 351.932: 320, 609.321: 170}


def energies(
    rng: Rng, areas: Areas, continuum: float, noise_keV: float = 1.2, tail: float = 0
) -> np.ndarray:
    """Lines on a falling continuum. A ``tail`` share loses charge, and brings a step with it."""
    true = np.repeat(list(areas), rng.poisson(list(areas.values()))).astype(float)
    sigma = np.sqrt(noise_keV**2 + 0.0018 * true) / 2.3548
    lost = (rng.random(len(true)) < tail) * rng.exponential(2.5 * sigma)
    scattered = np.flatnonzero(rng.random(len(true)) < tail / 2)
    step = rng.normal(true[scattered] - rng.uniform(0, 40, len(scattered)), sigma[scattered])
    smooth = 5 + rng.gamma(1.3, 170, rng.poisson(continuum))
    return np.concatenate([rng.normal(true, sigma) - lost, step, smooth])


def scattered(rng: Rng, areas: Areas, per_count: float) -> np.ndarray:
    """Each line's Compton shelf with its edge, and its backscatter hump."""
    photons = np.repeat(list(areas), rng.poisson(per_count * np.array(list(areas.values()))))
    photons = photons[photons > 150]
    after = photons / (1 + photons / 511 * 2 * rng.beta(0.6, 0.8, len(photons)))
    back = photons[::12] / (1 + photons[::12] / 511 * 2)
    return np.r_[rng.normal(photons - after, 2), back + rng.gamma(2, 8, len(back))]


def binned(energy_keV: np.ndarray) -> hist.Hist:
    """As hepsel bins a run."""
    return hist.Hist.new.Reg(12_000, 0, 3000, label="Energy [keV]").Double().fill(energy_keV)


def trained(amplitudes: np.ndarray, lines: str, **options: object) -> Calibration:
    """The calibration stage, trained on these amplitudes."""
    stage = Calibration.model_validate({"lines": lines, **options})
    stage.learned.update(stage.train(hepsel.Sample.from_columns({"amplitude": amplitudes})))
    return stage


def _local(areas: Areas, continuum: float, tail: float = 0) -> Callable[[Rng], dict]:
    energy, area = next(iter(areas.items()))

    def toy(rng: Rng) -> dict:
        spectrum = binned(energies(rng, areas, continuum, tail=tail))
        line = Peaks(lines=[energy, 351.932]).fit(spectrum)["lines"]
        return {"true_area": area, **next(row for row in line if row["true_keV"] == energy)}

    return toy


def _held_out(rng: Rng) -> dict:
    channels = energies(rng, RADON, 20_000) / 0.37 + 11
    spectrum = hist.Hist.new.Reg(4096, 0, 4096).Double().fill(channels)
    line = next(
        row for row in fit_spectrum(spectrum, "radon", fitters=["peaks"]).lines if row["held_out"]
    )
    error = np.hypot(line["fitted_error_keV"], line["scale_error_keV"])
    return {**line, "true_area": RADON[238.632], "fitted_error_keV": error}


def _global(rng: Rng) -> dict:
    lines = GlobalFit(lines="radon").fit(binned(energies(rng, RADON, 20_000)))["gaussians"]
    return {"true_area": RADON[351.932], **next(g for g in lines if g["true_keV"] == 351.932)}


FITS = {
    "30 counts, almost no background": _local({1460.82: 30}, 20_000),
    "150 counts on a background as large": _local({186.211: 150}, 20_000),
    "20,000 counts": _local({609.321: 20_000}, 1e6),
    "238.6 keV beside a line twice as strong at 242.0": _local(
        {238.632: 500, 241.995: 1000}, 50_000
    ),
    "50,000 counts with tail and step": _local({661.657: 50_000}, 2e5, tail=0.2),
    "held-out line, calibrated from channels": _held_out,
    "351.9 keV in the global fit": _global,
}


def pulls(case: str, toys: int, seed: int = 1) -> np.ndarray:
    """Pulls of (position, area) for each toy in which the line was found."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(toys):
        try:
            line = FITS[case](rng)
        except hepsel.HepselError, StopIteration:
            continue
        position = (line["fitted_keV"] - line["true_keV"]) / line["fitted_error_keV"]
        rows.append((position, (line["area"] - line["true_area"]) / line["area_error"]))
    return np.array(rows)


def _strengths(rng: Rng, lines: list[float] | tuple[float, ...]) -> Areas:
    return dict(zip(lines, 10 ** rng.uniform(2.2, 3.5, len(lines)), strict=True))


def _random_lines(rng: Rng, count: int) -> Areas:
    return _strengths(rng, np.exp(rng.uniform(np.log(40), np.log(2700), count)).tolist())


def _other_source(rng: Rng, preset: str) -> Areas:
    listed = set(PRESETS[preset].calibrating)
    others = [e for e in EMITTERS.values() if len(e.strong) > 1 and not listed & set(e.energies)]
    return _strengths(rng, others[rng.integers(len(others))].energies)


def _listed(rng: Rng, preset: str, count: int = 99) -> Areas:
    return _strengths(rng, rng.permutation(PRESETS[preset].calibrating)[:count].tolist())


SPECTRA: dict[str, Callable[[Rng, str], Areas]] = {
    "all listed lines": _listed,
    "the same with an offset of up to 15 keV": _listed,
    "the same with 15 to 60 counts a line": lambda rng, preset: {
        energy: rng.uniform(15, 60) for energy in PRESETS[preset].calibrating
    },
    "only two of the listed lines": lambda rng, preset: _listed(rng, preset, 2),
    "listed lines and five unknown ones": lambda rng, p: _listed(rng, p) | _random_lines(rng, 5),
    "no lines": lambda rng, preset: {},
    "only one of the listed lines": lambda rng, preset: _listed(rng, preset, 1),
    "another tabulated source": _other_source,
    "2 to 12 lines at random energies": lambda rng, _: _random_lines(rng, rng.integers(2, 13)),
}
UNMATCHABLE = list(SPECTRA)[-4:]
MATCHED_PRESETS = ("radon", "th228", "co60", "ba133", "eu152")


def matches(case: str, toys: int, seed: int = 2) -> Counter:
    """How many calibrations, at random gains and resolutions, are right, refused and wrong."""
    rng, outcomes = np.random.default_rng(seed), Counter()
    for toy in range(toys):
        preset = MATCHED_PRESETS[toy % len(MATCHED_PRESETS)]
        areas, gain = SPECTRA[case](rng, preset), 10 ** rng.uniform(-3, 3)
        offset = rng.uniform(-15, 15) * ("offset" in case)
        continuum = 10 ** (rng.uniform(2, 3) if "counts" in case else rng.uniform(3, 5))
        energy = np.r_[
            energies(rng, areas, continuum, rng.uniform(0.5, 4), rng.uniform(0, 0.2)),
            scattered(rng, areas, rng.uniform(0, 8)),
            rng.normal(2, 0.5, rng.integers(continuum)),  # noise triggers
        ]
        try:
            stage = trained((energy - offset) / gain, preset)
        except hepsel.HepselError:
            outcomes["refused"] += 1
            continue
        present = np.array([e for e in PRESETS[preset].calibrating if e in areas])
        misses = np.abs(stage.energy((present - offset) / gain) - present)
        right = len(present) > 1 and np.all(misses < 2)
        outcomes["right" if right else "wrong"] += 1
    return outcomes


def drift_alarms(factor: float, share: float, toys: int, seed: int = 3) -> int:
    """How many runs, a ``share`` as long as the calibration run, are refused at this gain."""
    rng, alarms = np.random.default_rng(seed), 0
    areas = {energy: share * area for energy, area in RADON.items()}
    for toy in range(toys):
        if toy % 10 == 0:
            stage = trained(energies(rng, RADON, 20_000), "radon")
        try:
            stage.check_spectrum(
                binned(stage.energy(factor * energies(rng, areas, share * 20_000)))
            )
        except hepsel.ModelMismatch:
            alarms += 1
    return alarms


def _pull_rows(toys: int) -> Iterator[list[object]]:
    yield ["Case", "Found", "Position: mean", "width", "Area: mean", "width"]
    for case in FITS:
        found = pulls(case, toys)
        figures = [text for p in found.T for text in (f"{p.mean():+.2f}", f"{p.std():.2f}")]
        yield [case, len(found), *figures]


def _matching_rows(toys: int) -> Iterator[list[object]]:
    yield ["Spectrum", "Right", "Refused", "Wrong"]
    for case in SPECTRA:
        # A refusal is quick, and a wrong match is rare.
        outcomes = matches(case, 2 * toys if case in UNMATCHABLE else toys // 2)
        yield [case, outcomes["right"], outcomes["refused"], outcomes["wrong"]]


def _drift_rows(toys: int) -> Iterator[list[object]]:
    factors = (1, 1.0005, 1.0015, 1.005, 1.05, 0.5, 2)
    yield ["Events", *(f"×{factor:g}" for factor in factors)]
    for share in (0.05, 0.25, 1, 10):
        alarms = [drift_alarms(factor, share, toys // 10) / (toys // 10) for factor in factors]
        events = int(round(share * (20_000 + sum(RADON.values())), -2))
        yield [events, *(f"{alarm:.0%}" for alarm in alarms)]


def main() -> None:
    studies = {"pulls": _pull_rows, "matching": _matching_rows, "drift": _drift_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--toys", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.studies:
        for row in studies[name](arguments.toys):
            print("|", " | ".join(map(str, row)), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
