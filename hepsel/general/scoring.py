"""What the classifiers that run an ONNX model on features share."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from hepsel import Classifier, Columns, HepselError, OnnxModel, Sample

from .expression import Formula, columns_of, parsed

HELD: dict[str, Any] = {}
"""Models that a script gave as objects, by hash. Options name them, since options are text."""


def held(key: str) -> Any:
    if key not in HELD:
        raise HepselError(
            "This strategy's model was an object in a script. Run that script again to train, "
            "or use the saved model with `hepsel apply`."
        )
    return HELD[key]


class FeatureClassifier(Classifier):
    """Its artifact holds ``onnx``, the ``shape`` of one event's input, the output ``column``
    that is the score, and the ``threshold``."""

    features: list[Formula] = Field(min_length=1)
    """The model's inputs in order: columns or expressions, each a number or a fixed-size list."""

    def inputs(self) -> tuple[str, ...]:
        return columns_of(*self.features)

    def matrix(self, events: Columns | Sample) -> np.ndarray:
        """The features side by side, as float32."""
        chunk = {name: events[name] for name in self.inputs()}
        return np.concatenate([parsed(text).block(chunk) for text in self.features], axis=1)

    @cached_property
    def network(self) -> OnnxModel:
        return OnnxModel(self.learned["onnx"])

    def score(self, chunk: Columns) -> np.ndarray:
        matrix, shape = self.matrix(chunk), self.learned["shape"]
        if len(matrix) == 0:
            return np.zeros(0, np.float32)
        if matrix.shape[1] != np.prod(shape):
            raise HepselError(
                f"The features {', '.join(self.features)} give {matrix.shape[1]} numbers an "
                f"event, and the model takes {np.prod(shape)}. Use lists of one fixed length."
            )
        outputs = self.network(matrix.reshape(-1, *shape))
        return outputs.reshape(len(matrix), -1)[:, self.learned["column"]].astype(np.float32)

    def cut(self, chunk: Columns) -> float:
        return self.learned["threshold"]
