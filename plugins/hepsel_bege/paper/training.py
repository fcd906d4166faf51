"""How the paper's two networks are trained and run."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

import hepsel

_Width = Annotated[int, Field(ge=1, le=128)]
Widths = tuple[_Width, _Width, _Width]

NETWORK_BATCH = 16
"""Events that a trained network takes at once. With more, its layers leave the cache."""


class Schedule(BaseModel):
    """Options of a stage that trains a network with Adam."""

    model_config = {"use_attribute_docstrings": True, "defer_build": True}

    epochs: PositiveInt | None = None
    """The most passes over the training events. Unset, it follows the size of the run."""
    learning_rate: PositiveFloat = 3e-3
    """Adam's learning rate, or its peak when annealing."""
    anneal: bool = True
    """Warm the learning rate up and let it fall to zero, which needs far fewer epochs."""
    patience: PositiveInt = 10
    """Stop after this many epochs with no better validation loss."""
    batch_events: PositiveInt = 32
    """Events in each step."""

    def run_epochs(
        self,
        keras: Any,
        network: Any,
        loss: Any,
        training: tuple[np.ndarray, ...],
        validation: tuple[np.ndarray, ...],
        epochs: int,
    ) -> None:
        """Leave ``network`` at its best epoch. The sets are inputs, targets and maybe weights."""
        rate: Any = self.learning_rate
        if self.anneal:
            steps = epochs * -(-len(training[0]) // self.batch_events)
            rate = keras.optimizers.schedules.CosineDecay(
                rate / 20, steps - steps // 20, warmup_target=rate, warmup_steps=steps // 20 or 1
            )
        network.compile(keras.optimizers.Adam(rate), loss, jit_compile=False)
        bar = iter(hepsel.progress(range(epochs), f"Training the {network.name}"))
        network.fit(
            *training[:2],
            sample_weight=training[2] if len(training) > 2 else None,
            validation_data=validation,
            batch_size=self.batch_events,
            epochs=epochs,
            verbose=0,
            callbacks=[
                keras.callbacks.EarlyStopping(patience=self.patience, restore_best_weights=True),
                keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: next(bar)),
            ],
        )
        for _ in bar:
            pass
