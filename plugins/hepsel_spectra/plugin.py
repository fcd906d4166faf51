"""Registers calibration, the spectrum fitters and limits."""

from collections.abc import Callable
from typing import Any

import hepsel


@hepsel.hookimpl
def hepsel_stages() -> list[type[hepsel.Stage]]:
    from .calibration import Calibration
    from .global_fit import GlobalFit
    from .limits.stages import STAGES
    from .peaks import Peaks
    from .run_checks import SelectionEffect, Stability

    return [Calibration, Peaks, GlobalFit, SelectionEffect, Stability, *STAGES]


@hepsel.hookimpl
def hepsel_report_sections() -> list[Callable[..., Any]]:
    from . import sections
    from .limits import section

    return [*sections.SECTIONS, *section.SECTIONS]


@hepsel.hookimpl
def hepsel_commands() -> list[Callable[..., Any]]:
    from .command import fit
    from .limits.command import limit

    return [fit, limit]
