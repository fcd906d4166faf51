"""The module that the entry point names. Its hook tells hepsel about the stages."""

import hepsel


@hepsel.hookimpl
def hepsel_stages() -> list[type[hepsel.Stage]]:
    # Imported here, so that `hepsel --help` stays quick.
    from .classifier import TemplateMatch
    from .denoiser import PrincipalComponents
    from .fitter import LineCounts

    return [PrincipalComponents, TemplateMatch, LineCounts]
