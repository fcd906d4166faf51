"""Chooses a search's range and bins, and fills them with counts, signal and background."""

from dataclasses import dataclass
from math import comb

import numpy as np

from hepsel import HepselError

from .likelihood import Counting
from .measurement import Measurement
from .options import DEFAULT_RANGE_KEV, MAX_UNCERTAINTY, POLYNOMIAL_DEGREES, LimitOptions
from .response import Response
from .signals import SignalModel
from .template import Template

WINDOW_SIGMAS = 2
SIDE_SIGMAS = 10
_FITTED_BINS = 20
_BINS_PER_SIDE = 3
_SHOWN_BINS = 45
_SLACK_KEV = 1e-6


class BlindedError(HepselError):
    """There is no observed limit, as the signal is where the data are hidden."""


class MisfitError(HepselError):
    """The background model cannot be fitted, or the data contradict it."""


@dataclass(frozen=True)
class Search:
    """A likelihood, and what its bins and its signal events stand for."""

    counting: Counting
    checked: Counting | None
    """The real counts that the background model was fitted to, if any."""
    events_per_strength: float
    edges_kev: np.ndarray
    """(bins, 2): the ends of each bin as it is shown; the arrays below follow these."""
    widths_kev: np.ndarray
    """Less what is blinded."""
    counts: np.ndarray
    signal_shares: np.ndarray


def choose_range(
    run: Measurement, response: Response, line_kev: float | None, options: LimitOptions
) -> slice:
    """The edges of the spectrum that lie within the range."""
    floor = run.efficiency.threshold
    if floor is None:
        # The efficiency is folded in and leakage only adds counts, so a limit still holds.
        floor = DEFAULT_RANGE_KEV[0]
        below = f"below {floor:g} keV, the floor for `{run.strategy}`, which reaches no threshold"
    else:
        below = f"below the threshold of `{run.strategy}`, {floor:g} keV"
    if line_kev is not None and line_kev < floor:
        raise HepselError(
            f"The line at {line_kev:g} keV is {below}. Choose a higher one or another --strategy."
        )
    if options.range:
        low, high = options.range
        if low < floor - _SLACK_KEV:
            raise HepselError(
                f"The range {low:g} to {high:g} keV reaches {below}. Start --range there or higher."
            )
        if high > run.edges[-1]:
            raise HepselError(f"The spectrum ends at {run.edges[-1]:g} keV. Lower --range.")
    elif line_kev is None:
        low, high = max(floor, DEFAULT_RANGE_KEV[0]), DEFAULT_RANGE_KEV[1]
        if low >= high:
            raise HepselError(f"The usual range ends at {high:g} keV, {below}. Give a --range.")
    else:
        sigmas = SIDE_SIGMAS if options.background in POLYNOMIAL_DEGREES else WINDOW_SIGMAS
        reach = sigmas * float(response.sigma_kev(line_kev))
        for first, last in run.blinded:
            if sigmas == SIDE_SIGMAS and first <= line_kev <= last:  # keep side bands in the open
                reach = max(reach, 2 * (line_kev - first), 2 * (last - line_kev))
        low, high = _around(run.edges, line_kev, reach)
        low = max(low, floor)
    first, stop = np.searchsorted(run.edges, [low - _SLACK_KEV, high + _SLACK_KEV])
    if stop - first < 2:
        raise HepselError(
            f"The range {low:g} to {high:g} keV is empty: it holds no whole bin of the spectrum. "
            "Give another --range."
        )
    if line_kev is not None and not low <= line_kev <= high:
        raise HepselError(f"The line at {line_kev:g} keV is outside {low:g} to {high:g} keV.")
    return slice(first, stop)


def _around(edges: np.ndarray, centre: float, reach: float) -> np.ndarray:
    """The nearest edges that enclose centre ± reach."""
    low, high = np.searchsorted(edges, [centre - reach + _SLACK_KEV, centre + reach - _SLACK_KEV])
    return edges[np.clip([low - 1, high], 0, len(edges) - 1)]


def _bin_numbers(
    edges: np.ndarray, window: np.ndarray | None, options: LimitOptions, template: Template | None
) -> np.ndarray:
    """For each narrow bin of the spectrum, the bin of the search that it joins."""
    low, high = edges[[0, -1]]
    if options.background == "sidebands":
        assert window is not None
        sides = ((min(low, window[0]), window[0]), (window[1], max(high, window[1])))
        cuts = np.concatenate([np.linspace(*side, _BINS_PER_SIDE + 1) for side in sides])
    else:
        bins = options.bins or (_FITTED_BINS if options.background in POLYNOMIAL_DEGREES else 1)
        cuts = (np.geomspace if window is None else np.linspace)(low, high, bins + 1)[1:-1]
    if template:
        cuts = template.edges[np.abs(template.edges - cuts[:, None]).argmin(1)]
    return np.searchsorted(cuts, (edges[1:] + edges[:-1]) / 2)


def _grouping(numbers: np.ndarray, used: np.ndarray) -> np.ndarray:
    """(narrow bins, bins): multiplying by it adds up the used narrow bins."""
    return ((numbers[:, None] == np.unique(numbers[used])) & used[:, None]).astype(float)


def _fitted_shapes(
    edges: np.ndarray, response: Response, options: LimitOptions
) -> dict[str, np.ndarray]:
    """Bernstein polynomials, so that positive factors give a positive background, and lines."""
    degree = POLYNOMIAL_DEGREES[options.background]
    x = ((edges[1:] + edges[:-1]) / 2 - edges[0]) / (edges[-1] - edges[0])
    shapes = {
        f"polynomial_{k}": comb(degree, k) * x**k * (1 - x) ** (degree - k) * np.diff(edges)
        for k in range(degree + 1)
    }
    for energy in options.background_lines:
        line = response.smear(np.array([energy]), np.ones((1, 1)), edges)[0]
        if line.sum() > 1e-3:
            shapes[f"line_{energy:g}keV"] = line
    return shapes


def build_search(
    run: Measurement,
    response: Response,
    signal: SignalModel,
    options: LimitOptions,
    template: Template | None,
) -> Search:
    """The search's likelihood. For an expected limit its counts are the background's own."""
    line_kev = signal.line_kev()
    chosen = choose_range(run, response, line_kev, options)
    edges, counts = run.edges[chosen], run.counts[chosen.start : chosen.stop - 1]
    needed = (edges[0], edges[-1]) if line_kev is None else (line_kev, line_kev)
    response.require(*needed)
    signal.check_range(*needed)
    events, errors = response.fold(signal, edges)

    def outside(ranges: tuple[tuple[float, float], ...]) -> np.ndarray:
        hits = [(edges[1:] > low) & (edges[:-1] < high) for low, high in ranges]
        return ~np.any([np.zeros(len(counts), bool), *hits], axis=0)

    used = outside(template.blinded if template else ())
    visible = used & outside(run.blinded)
    if not options.expected_only:
        used = visible
    if not events.sum() > 0:
        raise HepselError(
            f"No signal is expected from {edges[0]:g} to {edges[-1]:g} keV. Check the signal, "
            "the efficiencies and --range."
        )
    if events[used].sum() <= events.sum() * (1e-3 if line_kev is None else 0.5):
        raise BlindedError(
            f"The signal lies in a blinded part of {edges[0]:g} to {edges[-1]:g} keV. Ask for "
            "--expected-only with a --background, or analyse the run again without --blind."
        )

    window = None
    if line_kev is not None:
        window = _around(run.edges, line_kev, WINDOW_SIGMAS * float(response.sigma_kev(line_kev)))
    numbers = _bin_numbers(edges, window, options, template)
    group = _grouping(numbers, used)
    relative = errors[:, used].sum(1) / events[used].sum()
    uncertainty = float(np.linalg.norm([*relative, options.signal_uncertainty]))
    if uncertainty > MAX_UNCERTAINTY:
        raise HepselError(
            f"The efficiency from {edges[0]:g} to {edges[-1]:g} keV is uncertain by "
            f"{uncertainty:.0%}, too much for a limit. Check the tables' errors, or raise --range."
        )
    counting = Counting(counts @ group, events @ group, signal_uncertainty=uncertainty)
    checked = None

    if template:
        counting = template.add_to(counting, edges, group, options)
    elif options.background in POLYNOMIAL_DEGREES:
        shapes = _fitted_shapes(edges, response, options)
        seen = visible
        if options.expected_only and window is not None:
            seen = visible & outside((tuple(window),))
        checked = _fitted(counts, events, shapes, _grouping(numbers, seen), uncertainty)
        counting = checked
        if options.expected_only:
            sizes = checked.fit(checked.data, events=0)[0][1:-2]
            asimov = sizes @ np.array(list(shapes.values()))
            counting = _fitted(asimov, events, shapes, group, uncertainty)
    if not options.expected_only:
        checked = counting

    # One bin that holds everything makes no picture, so it is shown in parts.
    shown = group
    if options.background == "none":
        shown = _grouping(np.arange(len(counts)) // -(-len(counts) // _SHOWN_BINS), used)
    ends = [(edges[:-1][inside][0], edges[1:][inside][-1]) for inside in shown.T > 0]
    strength = events[used].sum()
    columns = np.array([np.diff(edges), counts, events / strength]) @ shown
    return Search(counting, checked, strength, np.array(ends), *columns)


def _fitted(
    counts: np.ndarray,
    events: np.ndarray,
    shapes: dict[str, np.ndarray],
    group: np.ndarray,
    uncertainty: float,
) -> Counting:
    free = {name: shape @ group for name, shape in shapes.items()}
    matrix = np.array(list(free.values()))
    if group.shape[1] <= len(free) or np.linalg.matrix_rank(matrix, rtol=1e-6) < len(free):
        raise MisfitError(
            f"The background's {len(free)} free shapes cannot be fitted to the {group.shape[1]} "
            "bins that are open. Widen --range, raise --bins or choose a simpler --background."
        )
    return Counting(counts @ group, events @ group + 1e-300, None, free, uncertainty)
