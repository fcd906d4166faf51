"""What the general stages register."""

import hepsel


@hepsel.hookimpl
def hepsel_stages() -> list[type[hepsel.Stage]]:
    from .formulas import Define, ExpressionCut
    from .onnx_classifier import OnnxClassifier
    from .sklearn_classifier import BoostedTrees, SklearnClassifier

    return [Define, ExpressionCut, BoostedTrees, OnnxClassifier, SklearnClassifier]
