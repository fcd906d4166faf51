"""The Keras network of `pulsenet`."""

import numpy as np

from hepsel import progress

from .keras_tools import load_keras, to_onnx

WIDTHS = (48, 32, 16)
"""Widths of 96, 48 and 24 reject at most 0.2 points more of injected anomalies above 5 keV."""
BATCH = 1024
STEPS_A_CALL = 50


def train_network(inputs: np.ndarray, is_good: np.ndarray, epochs: int, seed: int) -> bytes:
    """An ONNX model that gives the log of the odds that an event is good."""
    keras = load_keras(seed)
    hidden = [keras.layers.Dense(width, activation="relu") for width in WIDTHS]
    model = keras.Sequential([keras.Input(inputs.shape[1:]), *hidden, keras.layers.Dense(1)])
    steps = max(len(inputs) // BATCH, 1)
    rate = keras.optimizers.schedules.CosineDecay(6e-3, epochs * steps)
    model.compile(
        keras.optimizers.AdamW(rate, weight_decay=0.1),
        keras.losses.BinaryCrossentropy(from_logits=True),
        steps_per_execution=STEPS_A_CALL,
    )
    rounds = iter(progress(range(epochs), "Training pulsenet"))
    advance = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: next(rounds))
    targets = is_good.astype(np.float32)
    model.fit(inputs, targets, batch_size=BATCH, epochs=epochs, verbose=0, callbacks=[advance])
    next(rounds, None)
    return to_onnx(model)
