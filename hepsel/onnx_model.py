"""Runs ONNX models so that an event's result does not depend on its neighbours in the batch."""

import warnings
from typing import Any

import numpy as np

from .errors import HepselError


class OnnxModel:
    """A model with one float input whose first axis is the event."""

    def __init__(self, serialised: bytes, batch_events: int = 256) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The event loop runs chunks in parallel; threads inside a call would only compete.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                serialised, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise HepselError(f"The ONNX model cannot be loaded: {error}") from error
        self._input = self._session.get_inputs()[0].name
        self._output = [self._session.get_outputs()[-1].name]
        self._batch_events = batch_events

    def __call__(self, events: np.ndarray) -> np.ndarray:
        """The model's last output, one row per event."""
        events = np.ascontiguousarray(events, dtype=np.float32)
        if len(events) <= self._batch_events:
            return self._run(events)
        starts = range(0, len(events), self._batch_events)
        return np.concatenate([self._run(events[i : i + self._batch_events]) for i in starts])

    def _run(self, batch: np.ndarray) -> np.ndarray:
        count = len(batch)
        if count < 2:
            # A single row takes a matrix-vector kernel, which rounds differently.
            padded = np.zeros((2, *batch.shape[1:]), np.float32)
            padded[:count] = batch
            batch = padded
        return self._session.run(self._output, {self._input: batch})[0][:count]


def sklearn_to_onnx(estimator: Any, n_features: int) -> bytes:
    """A fitted scikit-learn classifier as an ONNX model that gives class probabilities."""
    # It imports a part of scikit-learn that warns about being imported.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        import skl2onnx

    example = np.zeros((1, n_features), np.float32)
    try:
        model = skl2onnx.to_onnx(estimator, example, name="classifier", options={"zipmap": False})
    except NameError:  # Its way of saying that this estimator has no such option.
        model = skl2onnx.to_onnx(estimator, example, name="classifier")
    # Their order varies between runs, and would change the hash of the saved model.
    model.opset_import.sort(key=lambda opset: (opset.domain, opset.version))
    return model.SerializeToString()
