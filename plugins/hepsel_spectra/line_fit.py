"""The local fit of one line: a Gaussian with its neighbours, and a step and tail if needed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .binned import Binned
from .distributions import normal_cdf
from .likelihood import Fit, Parameter, Values, fit_counts
from .search import FWHM_PER_SIGMA, Peak

HALF_WINDOW_FWHM = 6.0
LEAST_HALF_WINDOW_BINS = 10
DEVIANCE_PER_TERM = {"step": 4.0, "tail": 9.0, "neighbour": 16.0}
"""What an extra term must gain. A neighbour can be anywhere, so it must gain the most."""
LEAST_AREA_FOR_TERMS = 100


def line_cdf(offset: np.ndarray, values: Values) -> np.ndarray:
    """The share of a line below ``offset`` keV from its centre."""
    z = offset / values["sigma_keV"]
    if "tail_share" not in values:
        return normal_cdf(z)
    slope = 1 / values["tail_sigmas"]
    tail = np.exp(np.minimum(z * slope + slope**2 / 2, 100)) * normal_cdf(-z - slope)
    return normal_cdf(z) + values["tail_share"] * tail


def background_counts(edges: np.ndarray, values: Values) -> np.ndarray:
    """A straight line between the window's ends, and a smoothed step down across the peak."""
    centres = (edges[1:] + edges[:-1]) / 2
    along = (centres - edges[0]) / (edges[-1] - edges[0])
    level = values["left_per_keV"] + (values["right_per_keV"] - values["left_per_keV"]) * along
    if "step_per_keV" in values:
        level += values["step_per_keV"] * normal_cdf(
            (values["centre_keV"] - centres) / values["sigma_keV"]
        )
    return level * (edges[1:] - edges[:-1])


def line_counts(edges: np.ndarray, values: Values) -> np.ndarray:
    """Expected counts in each bin. Neighbours share the line's shape."""
    offset = edges - values["centre_keV"]
    below = values["area"] * line_cdf(offset, values)
    for index in range(_neighbours(values)):
        below += values[f"area_{index}"] * line_cdf(offset - values[f"apart_{index}_keV"], values)
    return below[1:] - below[:-1] + background_counts(edges, values)


@dataclass(frozen=True)
class LineFit:
    """One fitted line. The centre is the Gaussian's; the FWHM and area include the tail."""

    fit: Fit

    @property
    def centre(self) -> tuple[float, float]:
        return self.fit.values["centre_keV"], self.fit.error("centre_keV")

    @property
    def area(self) -> tuple[float, float]:
        return self.fit.values["area"], self.fit.error("area")

    @property
    def fwhm(self) -> tuple[float, float]:
        values = self.fit.values
        sigma, factor = values["sigma_keV"], FWHM_PER_SIGMA
        if "tail_share" in values:
            grid = np.linspace(-12, 4, 3201)
            height = np.diff(line_cdf(grid * sigma, values))
            factor = float(np.sum(height > height.max() / 2) * (grid[1] - grid[0]))
        return factor * sigma, factor * self.fit.error("sigma_keV")

    @property
    def measured_width(self) -> bool:
        return 0 < self.fwhm[1] < 0.5 * self.fwhm[0]

    @property
    def found(self) -> bool:
        """Whether the fit converged on a line of at least two standard deviations."""
        area, error = self.area
        return self.fit.converged and "centre_keV" not in self.fit.at_bound and area > 2 * error > 0

    @property
    def clear_neighbours(self) -> list[float]:
        """The centres of the neighbouring lines that stand three standard deviations tall."""
        values = self.fit.values
        return [
            self.centre[0] + values[f"apart_{index}_keV"]
            for index in range(_neighbours(values))
            if values[f"area_{index}"] > 3 * self.fit.error(f"area_{index}") > 0
        ]

    def signal_over_root_background(self, sigma_keV: float) -> tuple[float, float]:
        """S/√B within two ``sigma_keV`` of the centre, and its error from the area's."""
        values, ends = self.fit.values, np.array([-2.0, 2.0]) * sigma_keV
        share = float(np.diff(line_cdf(ends, values))[0])
        low, high = self.fit.data.edges[[0, -1]]
        edges = np.array([low, *np.clip(self.centre[0] + ends, low, high), high])
        background = line_counts(edges, values)[1] - share * self.area[0]
        if background < 1:
            return np.nan, np.nan
        return share * self.area[0] / background**0.5, share * self.area[1] / background**0.5

    def record(self) -> dict[str, Any]:
        return {
            "fitted_keV": self.centre[0],
            "fitted_error_keV": self.centre[1],
            "fwhm_keV": self.fwhm[0],
            "fwhm_error_keV": self.fwhm[1] or None,
            "area": self.area[0],
            "area_error": self.area[1],
            **self.fit.goodness(),
        }


def fit_line(
    spectrum: Binned,
    centre: float,
    fwhm: float,
    known_apart: Sequence[float] = (),
    peaks: Sequence[Peak] = (),
    fix_width: bool = False,
) -> LineFit:
    """Fit the line near ``centre``, about ``fwhm`` wide, in a spectrum in keV.

    ``known_apart`` are the distances to lines that may lie beside it, and ``peaks`` are
    those that the search found.
    """
    data, parameters = _plain_model(spectrum, centre, fwhm, known_apart, peaks, fix_width)
    line = LineFit(fit_counts(data, line_counts, parameters))
    if line.found and not 0.7 < line.fwhm[0] / fwhm < 1.4:  # the window was ill chosen
        centre, fwhm = line.centre[0], line.fwhm[0]
        data, parameters = _plain_model(spectrum, centre, fwhm, known_apart, peaks, fix_width)
        line = LineFit(fit_counts(data, line_counts, parameters))
    fit = line.fit
    for _ in range(4 if line.area[0] > LEAST_AREA_FOR_TERMS else 0):
        parameters = {name: p._replace(start=fit.values[name]) for name, p in parameters.items()}
        trials = []
        for term, extra in _extra_terms(fit).items():
            trial = fit_counts(data, line_counts, parameters | extra)
            gain = fit.deviance - trial.deviance - DEVIANCE_PER_TERM[term]
            if gain > 0 and LineFit(trial).found:
                trials.append((gain, trial, extra))
        if not trials:
            break
        _, fit, extra = max(trials, key=lambda trial: trial[0])
        parameters |= extra
    return LineFit(fit)


def _plain_model(
    spectrum: Binned,
    centre: float,
    fwhm: float,
    known_apart: Sequence[float],
    peaks: Sequence[Peak],
    fix_width: bool,
) -> tuple[Binned, dict[str, Parameter]]:
    bin_width = spectrum.width_at(centre)
    half = max(HALF_WINDOW_FWHM * fwhm, LEAST_HALF_WINDOW_BINS * bin_width)
    # Stay clear of the trigger threshold, and of curvature that a straight line cannot follow.
    half = min(half, max(0.3 * centre, 2.5 * fwhm, 4 * bin_width))
    threshold = spectrum.edges[np.argmax(spectrum.counts > 0)]
    low = max(centre - half, min(threshold + fwhm, centre - 2 * fwhm))
    data = spectrum.window(low, centre + half, fwhm / 5)
    span, reach = data.edges[-1] - data.edges[0], max(fwhm, bin_width)
    thirds = np.array_split(data.counts / data.widths, min(3, len(data.counts)))
    left, right = (max(float(np.median(thirds[side])), 0.5 / span) for side in (0, -1))

    def area_near(position: float) -> Parameter:
        counts = data.between(position - reach, position + reach)
        return Parameter(max(counts - (left + right) * reach, 1), np.sqrt(counts + 1), 0)

    area, sigma = area_near(centre), fwhm / FWHM_PER_SIGMA
    step = sigma * min(area.step / area.start, 0.5)
    # Below a quarter of a bin, a line's width and its place in the bin cannot be told apart.
    narrowest = max(sigma / 4, min(bin_width / 4, sigma))
    parameters = {
        "centre_keV": Parameter(centre, step, centre - reach, centre + reach),
        "sigma_keV": Parameter(sigma, 0 if fix_width else step, narrowest, 4 * sigma),
        "area": area,
        "left_per_keV": Parameter(left, np.sqrt(4 * left / span), 0),
        "right_per_keV": Parameter(right, np.sqrt(4 * right / span), 0),
    }
    taken = [0.0]
    candidates = [(apart, 0.0, 0.5 * fwhm) for apart in known_apart]
    candidates += [(p.position - centre, p.error, max(reach, 0.8 * p.fwhm)) for p in peaks]
    for apart, error, least_distance in candidates:
        if abs(apart) < half + fwhm and min(abs(apart - other) for other in taken) > least_distance:
            place = Parameter(apart, error, apart - reach / 2, apart + reach / 2)
            # An absent neighbour that may only be positive would push the line one way.
            least = -0.7 * under if (under := min(left, right) * fwhm) > 10 else 0
            size = area_near(centre + apart)._replace(low=least if error == 0 else 0)
            parameters |= _neighbour(parameters, place, size)
            taken.append(apart)
    return data, parameters


def _extra_terms(fit: Fit) -> dict[str, dict[str, Parameter]]:
    """The terms worth trying, with their starting values."""
    values, data = fit.values, fit.data
    sigma, terms = values["sigma_keV"], {}
    noise = np.sqrt((values["left_per_keV"] + 1 / sigma) / sigma)
    strong = values["area"] > 10 * fit.error("area")
    if strong and "step_per_keV" not in values:
        terms["step"] = {"step_per_keV": Parameter(noise / 2, noise / 2, 0)}
    if strong and "tail_share" not in values:
        terms["tail"] = {
            "tail_share": Parameter(0.15, 0.05, 0, 0.7),
            "tail_sigmas": Parameter(2, 0.5, 1, 6),
        }
    kernel = np.exp(-0.5 * ((data.centres[:, None] - data.centres) / sigma) ** 2)
    excess = kernel @ fit.pulls / np.sqrt(np.sum(kernel**2, axis=1))
    apart = float(data.centres[np.argmax(excess)] - values["centre_keV"])
    if excess.max() > 2.5 and abs(apart) > 1.5 * sigma:
        low, high = (
            (1.5 * sigma, apart + 2 * sigma) if apart > 0 else (apart - 2 * sigma, -1.5 * sigma)
        )
        counts = max(float(kernel[np.argmax(excess)] @ (data.counts - fit.expected)), 1)
        area = Parameter(2 * counts, counts / 2, 0)
        terms["neighbour"] = _neighbour(values, Parameter(apart, sigma / 3, low, high), area)
    return terms


def _neighbours(names: Collection[str]) -> int:
    return sum(name.startswith("area_") for name in names)


def _neighbour(names: Collection[str], apart: Parameter, area: Parameter) -> dict[str, Parameter]:
    index = _neighbours(names)
    return {f"apart_{index}_keV": apart, f"area_{index}": area}
