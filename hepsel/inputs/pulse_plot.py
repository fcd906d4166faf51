"""A first look at raw waveforms."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import HepselError, unknown
from ..files import write_atomically
from .description import Description, Waveforms

_MOST_PANELS = 16
_FORMATS = ("png", "pdf", "svg")


def _plot_pulses(axes: Axes, waveforms: Waveforms) -> None:
    """Draw a few waveforms as they are stored."""
    for entry, pulse in waveforms.pulses.items():
        axes.plot(pulse, linewidth=0.8, label=f"entry {entry}")
    unit = "as stored" if waveforms.dtype.startswith("float") else "ADC counts"
    axes.set(xlabel="Sample", ylabel=f"Value ({unit})")
    axes.margins(x=0)
    if waveforms.pulses:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def save_pulses(descriptions: Sequence[Description], path: Path) -> None:
    """Write a picture with one panel for each way to take waveforms from the inputs."""
    suffix = path.suffix.lower().lstrip(".")
    if suffix not in _FORMATS:
        raise unknown("picture format", suffix, _FORMATS)
    panels = [(d, waveforms) for d in descriptions for waveforms in d.waveforms][:_MOST_PANELS]
    if not panels:
        raise HepselError("There are no waveforms to plot. Leave out --plot.")
    figure = Figure(figsize=(9, 3.2 * len(panels)), layout="constrained")
    for place, (description, waveforms) in enumerate(panels, 1):
        axes = figure.add_subplot(len(panels), 1, place)
        _plot_pulses(axes, waveforms)
        names = [Path(description.location).name, description.tree, waveforms.branch]
        title = ", ".join(filter(None, [*names, waveforms.channel]))
        axes.set_title(title, loc="left", fontsize="medium", parse_math=False)
    with write_atomically(path) as temporary:
        figure.savefig(temporary, format=suffix, dpi=110)
