"""Classifiers that scikit-learn trains and ONNX Runtime applies."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt

from hepsel import Artifact, HepselError, OnnxModel, Sample, create_stage, sklearn_to_onnx

from .expression import Formula, columns_of, parsed
from .scoring import HELD, FeatureClassifier, held

_FEWEST_EVENTS = 10
_CHECKED_EVENTS = 2000
_LEAST_AGREEMENT = 0.98
_SIGNAL_EFFICIENCY = 0.9


class Supervised(FeatureClassifier):
    """Learns on the training events, sets its cut on the validation events, and reports what
    it does to those held apart."""

    label: Formula | None = None
    """A column or condition that is 1 for signal and 0 for the rest. Unset, `--labels` decides."""
    training_weight: Formula | None = None
    """Each event's weight in training and in setting the cut."""
    signal_efficiency: float = Field(default=_SIGNAL_EFFICIENCY, gt=0, le=1)
    """The share of the signal that the cut keeps."""
    threshold: FiniteFloat | None = None
    """The lowest score that passes, in place of `signal_efficiency`."""

    def training_inputs(self) -> tuple[str, ...]:
        return columns_of(self.label, self.training_weight)

    def fit(self, matrix: np.ndarray, signal: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        """A fitted scikit-learn classifier."""
        raise NotImplementedError

    def train(self, sample: Sample) -> Artifact:
        matrix = self.matrix(sample)
        labels, weights = self._truth(sample)
        signal, background = labels == 1, labels == 0
        parts = {"training": sample.training & (weights > 0), "validation": sample.validation}
        for part, rows in parts.items():
            counts = int(np.sum(rows & signal)), int(np.sum(rows & background))
            if min(counts) < _FEWEST_EVENTS or weights[rows & signal].sum() <= 0:
                raise HepselError(
                    f"`{self.alias}` has {counts[0]} signal and {counts[1]} other events for "
                    f"{part}, and needs {_FEWEST_EVENTS} of each, with positive weight. "
                    "Check its option `label`, or give it more labelled events."
                )
        rows = parts["training"] & (signal | background)
        seed = int(sample.rng.integers(2**31))
        estimator = self.fit(matrix[rows], signal[rows], weights[rows], seed)
        artifact, scores = _converted(estimator, 1, matrix)
        threshold, rows = self.threshold, sample.validation & signal
        if threshold is None:
            threshold = _cut_keeping(scores[rows], weights[rows], self.signal_efficiency)

        def share_passing(kind: np.ndarray) -> float | None:
            rows = sample.held_apart & kind
            total = weights[rows].sum()
            return float(weights[rows & (scores >= threshold)].sum() / total) if total else None

        summary = {
            "threshold": threshold,
            "held_apart_events": int(np.sum(sample.held_apart & (signal | background))),
            "held_apart_signal_efficiency": share_passing(signal),
            "held_apart_background_efficiency": share_passing(background),
        }
        if negative := np.sum(sample.training & (weights < 0)):
            artifact["warnings"] = [
                f"`{self.alias}` did not learn from {negative} events of negative weight."
            ]
        return artifact | {"threshold": threshold, "summary": summary}

    def _truth(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        chunk = {name: sample[name] for name in self.training_inputs()}
        labels = parsed(self.label).numbers(chunk) if self.label else sample.labels
        if self.label and not np.isin(labels, (0, 1)).all():
            raise HepselError(
                f"The label `{self.label}` has values other than 0 and 1. "
                f"Say which is the signal, as in `{self.label} == 1`."
            )
        if self.training_weight is None:
            return labels, np.ones(len(sample))
        weights = parsed(self.training_weight).numbers(chunk).astype(float)
        if not np.isfinite(weights).all():
            raise HepselError(
                f"Some weights in `{self.training_weight}` are not finite. Veto them."
            )
        return labels, weights


class BoostedTrees(Supervised):
    """Gradient-boosted decision trees on any features, which may be missing in some events."""

    name = "boosted_trees"

    trees: PositiveInt = 100
    """The number of trees."""
    tree_depth: PositiveInt = 4
    """The depth of each tree."""
    shrinkage: float = Field(default=0.1, gt=0, le=1)
    """The share of each tree's correction that is taken."""

    def fit(self, matrix: np.ndarray, signal: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        forest = HistGradientBoostingClassifier(
            learning_rate=self.shrinkage,
            max_iter=self.trees,
            max_depth=self.tree_depth,
            early_stopping=False,
            random_state=seed,
        )
        # Each class weighs half, so that a signal of tiny cross-section still counts.
        totals = np.where(signal, weights[signal].sum(), weights[~signal].sum())
        return forest.fit(matrix, signal.astype(int), weights * len(weights) / (2 * totals))


class SklearnClassifier(Supervised):
    """A scikit-learn classifier or pipeline from a script; see `hepsel.from_sklearn`."""

    name = "sklearn"

    estimator: str
    """The hash by which this process knows the object."""
    signal_class: int | str = 1
    """The signal among the classes of an estimator that is already fitted."""

    def train(self, sample: Sample) -> Artifact:
        estimator = held(self.estimator)
        if not _is_fitted(estimator):
            return super().train(sample)
        if self.training_inputs() or self.signal_efficiency != _SIGNAL_EFFICIENCY:
            raise HepselError(
                "The estimator is fitted already, and takes only a `threshold`. "
                "To train it here, give `sklearn.base.clone(estimator)`."
            )
        fitted_on = list(getattr(estimator, "feature_names_in_", []))
        if fitted_on != self.features and sorted(fitted_on) == sorted(self.features):
            raise HepselError(f"The estimator was fitted on {fitted_on}. List them in that order.")
        artifact, _ = _converted(estimator, self.signal_class, self.matrix(sample))
        even = 0.5 if hasattr(estimator, "predict_proba") else 0.0
        return artifact | {"threshold": even if self.threshold is None else self.threshold}

    def fit(self, matrix: np.ndarray, signal: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(held(self.estimator))
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: seed})
        prefix = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""
        weighted = {f"{prefix}sample_weight": weights} if self.training_weight else {}
        return estimator.fit(matrix, signal.astype(int), **weighted)


def from_sklearn(
    estimator: Any, features: Sequence[str], *, name: str = "sklearn", **options: Any
) -> SklearnClassifier:
    """A strategy from a scikit-learn classifier. One that is not fitted is trained on the run.

    ``options`` are those of the stage ``sklearn``, such as ``label`` and ``threshold``.
    """
    import joblib

    key = joblib.hash(estimator, "sha1")
    HELD[key] = copy.deepcopy(estimator)
    settings = {"estimator": key, "features": features, **options}
    return create_stage("sklearn", settings).named(name)


def _is_fitted(estimator: Any) -> bool:
    return hasattr(estimator, "classes_")


def _converted(estimator: Any, signal: Any, matrix: np.ndarray) -> tuple[Artifact, np.ndarray]:
    """The estimator in ONNX, and its scores. Converters have faults, so the two are compared."""
    name, classes, width = type(estimator).__name__, estimator.classes_.tolist(), matrix.shape[1]
    if signal not in classes:
        raise HepselError(f"{name} has the classes {classes}. Name the signal in `signal_class`.")
    if getattr(estimator, "n_features_in_", width) != width:
        raise HepselError(
            f"{name} was fitted on {estimator.n_features_in_} features, and has {width} here. "
            "List the same ones in the same order."
        )
    try:
        serialised = sklearn_to_onnx(estimator, width)
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise HepselError(f"{name} does not convert to ONNX ({cause}). Use another.") from error
    outputs = OnnxModel(serialised)(matrix).reshape(len(matrix), -1)
    own = classes.index(signal)

    def agreement(chosen: np.ndarray) -> np.ndarray:
        """For each output column, the share of those events in which it is the signal's score."""
        rows = np.flatnonzero(chosen)[:_CHECKED_EVENTS]
        if len(rows) == 0:
            return np.ones(outputs.shape[1])
        expected = _scores(estimator, matrix[rows])[:, own]
        return np.isclose(outputs[rows].T, expected, rtol=1e-2, atol=1e-3).mean(axis=1)

    shares = agreement(np.isfinite(matrix).all(axis=1))
    # In a tie, as when every score is 0.5, the class's own column wins.
    column = max(range(len(shares)), key=lambda index: (shares[index], index == own))
    if shares[column] < _LEAST_AGREEMENT:
        raise HepselError(
            f"{name} gives other scores once converted to ONNX, in {1 - shares[column]:.0%} "
            "of the events. Scale its features to about 1, or use another classifier."
        )
    incomplete = np.isnan(matrix).any(axis=1)
    try:
        handles_missing = agreement(incomplete)[column] >= _LEAST_AGREEMENT
    except ValueError:  # It takes no NaN, so those events must be left without a score.
        handles_missing = np.isnan(outputs[incomplete, column]).all()
    if not handles_missing:
        raise HepselError(
            f"{name} does not treat missing features (NaN) alike once converted to ONNX. "
            "Put a SimpleImputer before it, or write `where(isnan(x), 0, x)` as the feature."
        )
    return {"onnx": serialised, "shape": [width], "column": column}, outputs[:, column]


def _scores(estimator: Any, matrix: np.ndarray) -> np.ndarray:
    """scikit-learn's own scores, with a column for each class."""
    method = getattr(estimator, "predict_proba", None) or estimator.decision_function
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        scores = method(matrix)
    return np.c_[-scores, scores] if scores.ndim == 1 else scores


def _cut_keeping(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The highest cut that keeps at least that share of the weight."""
    order = np.argsort(-scores, kind="stable")
    kept = np.nan_to_num(scores[order], nan=np.nanmin(scores))
    total = np.cumsum(weights[order])
    return float(kept[np.argmax(total >= share * total[-1])])
