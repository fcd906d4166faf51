"""An ONNX model that was trained elsewhere, as a strategy."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import FiniteFloat, model_validator

from hepsel import Artifact, HepselError, OnnxModel, Sample, create_stage, unknown

from .scoring import HELD, FeatureClassifier, held

_TRIAL_EVENTS = 64


class OnnxClassifier(FeatureClassifier):
    """Runs an ONNX model on features. The saved model keeps a copy of it."""

    name = "onnx"

    model_file: str | None = None
    """The .onnx file. It has one input, whose first axis is the event."""
    model_sha256: str | None = None
    """Filled in from the file, so that another file makes another analysis."""
    output: str | None = None
    """The name of the output that holds the score. Unset, it is the last."""
    output_column: int | None = None
    """The signal's place in that output. Unset, it is the last of one or two."""
    threshold: FiniteFloat = 0.5
    """The lowest score that passes."""

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.model_sha256 is None:
            if self.model_file is None:
                raise ValueError("`model_file` is missing")
            self.model_file = str(Path(self.model_file).expanduser().absolute())
            self.model_sha256 = _sha256(_read(self.model_file))
        return self

    def train(self, sample: Sample) -> Artifact:
        serialised = _read(self.model_file) if self.model_file else held(self.model_sha256 or "")
        if _sha256(serialised) != self.model_sha256:
            raise HepselError(f"{self.model_file} has changed. Remove the option `model_sha256`.")
        matrix = self.matrix(sample)[:_TRIAL_EVENTS]
        serialised, shape = _adapted(serialised, self.output, matrix.shape[1])
        width = _trial(OnnxModel(serialised), matrix.reshape(-1, *shape))
        column = self.output_column
        if not (width <= 2 if column is None else -width <= column < width):
            raise HepselError(
                f"The ONNX model gives {width} numbers an event. "
                f"Set `output_column` to the signal's, from 0 to {width - 1}."
            )
        column = -1 if column is None else column
        return {"onnx": serialised, "shape": shape, "column": column, "threshold": self.threshold}


def from_onnx(
    model: Any, features: Sequence[str], *, name: str = "onnx", **options: Any
) -> OnnxClassifier:
    """A strategy from the path of an ONNX file, its bytes, or an ``onnx.ModelProto``.

    ``options`` are those of the stage ``onnx``, such as ``threshold``.
    """
    if isinstance(model, str | Path):
        options["model_file"] = str(model)
    else:
        serialised = model if isinstance(model, bytes) else model.SerializeToString()
        options["model_sha256"] = key = _sha256(serialised)
        HELD[key] = serialised
    return create_stage("onnx", {"features": features, **options}).named(name)


def _sha256(serialised: bytes) -> str:
    return hashlib.sha256(serialised).hexdigest()


def _read(path: str) -> bytes:
    """The model in one piece, with any weights that lie in files beside it."""
    import onnx

    try:
        return onnx.load(path, format="protobuf").SerializeToString()
    except Exception as error:
        raise HepselError(f"Cannot read {path} as ONNX ({error}). Check the file.") from error


def _adapted(serialised: bytes, output: str | None, width: int) -> tuple[bytes, list[int]]:
    """The model with a float32 batch as its input and one tensor as its output, whatever the
    exporter's habits, and the shape of one event's input."""
    import onnx

    try:
        model = onnx.load_from_string(serialised)
    except Exception as error:
        raise HepselError(f"The bytes are not an ONNX model ({error}). Export it again.") from error
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [item for item in graph.input if item.name not in weights]
    if len(inputs) != 1:
        raise HepselError(f"The ONNX model has {len(inputs)} inputs. Export it with a single one.")
    tensor = inputs[0].type.tensor_type
    shape = [axis.dim_value or -1 for axis in tensor.shape.dim[1:]]
    try:
        shape = list(np.empty(width).reshape(shape if tensor.shape.dim else width).shape)
    except ValueError:
        raise HepselError(
            f"The ONNX model takes events of shape {tuple(shape)}, and the features give {width} "
            "numbers. List those that it was trained on, in the same order."
        ) from None
    batch = onnx.helper.make_tensor_value_info("_events", onnx.TensorProto.FLOAT, [None, *shape])
    cast = onnx.helper.make_node("Cast", [batch.name], [inputs[0].name], to=tensor.elem_type)
    graph.node.insert(0, cast)

    names = [item.name for item in graph.output]
    if (output := output or names[-1]) not in names:
        raise unknown("output of the ONNX model:", output, names)
    # scikit-learn's converter ends in a dictionary an event, unless told not to.
    unzipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    graph.input.remove(inputs[0])
    graph.input.insert(0, batch)
    del graph.output[:], graph.value_info[:]
    graph.output.add(name=unzipped.get(output, output))
    return model.SerializeToString(), shape


def _trial(network: OnnxModel, events: np.ndarray) -> int:
    """The number of outputs an event, which must not depend on the other events."""
    remedy = "Export it for inference, with a batch axis of free size and numbers as output."
    try:
        together = network(events).reshape(len(events), -1).astype(float)
        alone = network(events[-1:]).reshape(-1).astype(float)
        same = np.allclose(together[-1], alone, rtol=1e-3, atol=1e-5, equal_nan=True)
    except Exception as error:
        raise HepselError(
            f"The ONNX model fails on a batch of events ({error}). {remedy}"
        ) from error
    if not same:
        raise HepselError(f"The ONNX model's score of an event depends on the others. {remedy}")
    return len(alone)
