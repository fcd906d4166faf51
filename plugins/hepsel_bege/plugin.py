"""What the germanium plugin registers."""

from collections.abc import Callable
from typing import Any

import hepsel


@hepsel.hookimpl
def hepsel_stages() -> list[type[hepsel.Stage]]:
    from .aoe import AoE
    from .injection import Injection
    from .optimal_filter import OptimalFilter
    from .paper.autoencoder import Autoencoder
    from .paper.bdt import Bdt
    from .paper.cnn import DaeCnn
    from .paper.cuts import Cuts
    from .paper.estimators import Estimators
    from .paper.features import Features
    from .paper.savgol import SavitzkyGolay
    from .paper.trapezoid import Trapezoid
    from .profile import Profile
    from .pulsenet import PulseNet

    return [
        Profile,
        OptimalFilter,
        Injection,
        PulseNet,
        AoE,
        Trapezoid,
        Autoencoder,
        SavitzkyGolay,
        Features,
        Cuts,
        Bdt,
        DaeCnn,
        Estimators,
    ]


@hepsel.hookimpl
def hepsel_recipes() -> list[hepsel.Recipe]:
    from .recipes import BEGE, PAPER

    return [BEGE, PAPER]


@hepsel.hookimpl
def hepsel_commands() -> list[Callable[..., Any]]:
    from .browser.command import label
    from .commands import demo, simulate

    return [demo, simulate, label]


@hepsel.hookimpl
def hepsel_report_sections() -> list[Callable[..., Any]]:
    from . import detector_report
    from .galleries import gallery_section
    from .paper import report

    return [*detector_report.SECTIONS, *report.SECTIONS, gallery_section]
