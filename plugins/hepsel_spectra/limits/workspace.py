"""A search as a pyhf workspace (the HistFactory JSON format, version 1.0.0)."""

from typing import Any

import numpy as np

from .likelihood import Counting

POI = "mu"


def _uncertainty(name: str, factor: float) -> list[dict[str, Any]]:
    spread = {"hi": float(factor), "lo": float(1 / factor)}
    return [{"name": name, "type": "normsys", "data": spread}] if factor > 1 else []


def _factor(name: str) -> list[dict[str, Any]]:
    return [{"name": name, "type": "normfactor", "data": None}]


def build_workspace(search: Counting, events: float, measurement: str) -> dict[str, Any]:
    """The same likelihood for pyhf, in which ``mu`` = 1 stands for ``events`` signal events.

    Every factor is scaled to about 1, so that fits start well and stay far from their bounds.
    """
    fitted = search.fit(search.data, events=0)[0][1:-2]
    typical = np.sqrt(search.counts.sum() + 1) + events
    free = {
        name: shape * max(size, typical / shape.sum())
        for (name, shape), size in zip(search.free.items(), fitted, strict=True)
    }
    channels, observations = [], []
    for channel, bins in (("search", search.searched), ("template", ~search.searched)):
        if not bins.any():
            continue
        scale = search.factors[1] if channel == "search" else 1
        shared = _uncertainty("background_scale", scale)
        efficiency = _uncertainty("efficiency", search.factors[0])
        samples = [
            ("signal", events * search.shapes[0], _factor(POI) + efficiency),
            ("background", search.known, shared),
            *((name, shape, _factor(name) + shared) for name, shape in free.items()),
        ]
        channels.append(
            {
                "name": channel,
                "samples": [
                    {"name": name, "data": counts[bins].tolist(), "modifiers": modifiers}
                    for name, counts, modifiers in samples
                    if counts[bins].any()
                ],
            }
        )
        observations.append({"name": channel, "data": search.counts[bins].tolist()})
    parameters = [{"name": name, "bounds": [[0, 50]], "inits": [1]} for name in (POI, *free)]
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": measurement, "config": {"poi": POI, "parameters": parameters}}],
        "version": "1.0.0",
    }
