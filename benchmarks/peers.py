"""What hepsel is timed against: dspeed for the signal processing, Keras for the networks."""

import time
from collections.abc import Callable
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import loky
import numpy as np
import uproot
from reading import speed_up_uproot

import hepsel

OUTPUTS = ["energy", "rise", "fwhm", "peaks", "l1"]
SAME_AS = {
    "energy": ("amplitude_trapezoid", 0.01),
    "rise": ("rise_ns", 0.05),
    "fwhm": ("derivative_fwhm_ns", 0.1),
    "peaks": ("derivative_peaks", 0),
}
"""hepsel's column and the relative tolerance. Its lengths follow the detector's rise time."""
PERIOD_NS = 2.5
BASELINE, RISE, FLAT_TOP, BIN_WIDTH, SLOPE_BINS = 100, 120, 400, 8, 2
"""The paper's lengths in samples, and the span of the running difference."""


def _step(function: str, *arguments: object) -> dict:
    return {"function": function, "module": "dspeed.processors", "args": list(arguments)}


def _reduce(function: str, values: str, result: str) -> dict:
    kwargs = {"signature": "(n),()->()", "types": ["fi->f"]}
    return {"function": function, "module": "numpy", "args": [values, 1, result], "kwargs": kwargs}


def _crossing(curve: str, level: str, forwards: int, result: str) -> dict:
    return _step("interpolated_time_point_thresh", curve, level, "t_max", forwards, "'l'", result)


def _recipe(samples: int) -> dict:
    """The paper's amplitude and four features, in the cheapest form that dspeed has for them.

    As in hepsel, the features are measured on bins of 8 samples. dspeed is spared two steps
    that hepsel takes: its derivative is a running difference, not a 51-sample Savitzky-Golay
    filter, and the average pulse is not moved to each event's edge.
    """
    bins = samples // BIN_WIDTH
    extrema = ["maxima(shape=4)", "minima(shape=4)", "peaks", "troughs"]
    return {
        "baseline": _step("mean_below_threshold", f"waveform[0:{BASELINE}]", 1e9, "baseline"),
        "level": "waveform - baseline",
        "trap": _step("trap_filter", "level", RISE, FLAT_TOP, "trap"),
        "height": _reduce("amax", f"trap[{2 * RISE + FLAT_TOP - 1}:]", "height"),
        "energy": f"height / {RISE}",
        "factor, sums": _step("presum", "level", 0, "factor", f"sums(shape={bins}, dtype='f')"),
        "pulse": f"sums / (energy * {BIN_WIDTH})",
        "top": _reduce("amax", "pulse", "top"),
        "current": _step(
            "avg_current", "pulse", SLOPE_BINS, f"current(shape={bins - SLOPE_BINS}, dtype='f')"
        ),
        "t_min, t_max, a_min, a_max": _step(
            "min_max", "current", "t_min", "t_max", "a_min", "a_max"
        ),
        "t10": _crossing("pulse", "0.1 * top", 0, "t10"),
        "t90": _crossing("pulse", "0.9 * top", 1, "t90"),
        "left": _crossing("current", "0.5 * a_max", 0, "left"),
        "right": _crossing("current", "0.5 * a_max", 1, "right"),
        "rise": f"(t90 - t10) * {BIN_WIDTH * PERIOD_NS}",
        "fwhm": f"(right - left) * {BIN_WIDTH * PERIOD_NS}",
        "maxima, minima, peaks, troughs": _step(
            "get_multi_local_extrema",
            "current",
            "0.43 * a_max",
            0,
            0,
            "0.4 * a_max",
            "a_max",
            *extrema,
        ),
        "residual": "pulse - db.average",
        "distance": {"function": "absolute", "module": "numpy", "args": ["residual", "distance"]},
        "l1": _step("mean_below_threshold", "distance", 1e9, "l1"),
    }


def dspeed_chain(example: np.ndarray, block_width: int) -> Callable[[np.ndarray], dict]:
    """A function that processes up to ``len(example)`` waveforms."""
    import lgdo
    from dspeed import build_processing_chain

    total = example.sum(axis=0, dtype=float).reshape(-1, BIN_WIDTH).mean(axis=1)
    total -= total[: BASELINE // BIN_WIDTH].mean()
    clock = {"t0": 0, "t0_units": "ns", "dt": PERIOD_NS, "dt_units": "ns"}
    table = lgdo.Table({"waveform": lgdo.WaveformTable(values=example.copy(), **clock)})
    chain, _, output = build_processing_chain(
        _recipe(example.shape[1]),
        table,
        db_dict={"average": (total / total.max()).tolist()},
        outputs=OUTPUTS,
        block_width=block_width,
    )

    def process(waveforms: np.ndarray) -> dict:
        table["waveform"].values.nda[: len(waveforms)] = waveforms
        chain.execute(0, len(waveforms))
        return {name: output[name].nda[: len(waveforms)] for name in OUTPUTS}

    return process


def check_dspeed(theirs: dict, ours: dict) -> None:
    """Refuse a race between chains that give different answers for the larger pulses."""
    large = ours["amplitude_trapezoid"] > np.median(ours["amplitude_trapezoid"])
    for name, (column, tolerance) in SAME_AS.items():
        close = np.isclose(theirs[name][large], ours[column][large], rtol=tolerance)
        if close.mean() < 0.9:
            raise RuntimeError(f"dspeed's {name} agrees with {column} for only {close.mean():.0%}")


def _read_and_process(path: Path, part: int, parts: int, block_width: int) -> tuple[int, float]:
    speed_up_uproot()
    with uproot.open(path, handler=uproot.MemmapSource, array_cache=None) as file:
        branch = file["events/waveform"]
        spans = list(pairwise(branch.entry_offsets))[part::parts]
        longest = max(stop - start for start, stop in spans)
        example = branch.array(entry_stop=longest, library="np")
        process = dspeed_chain(example, block_width)
        process(example)
        started_s = time.perf_counter()
        for start, stop in spans:
            process(branch.array(entry_start=start, entry_stop=stop, library="np"))
        return sum(stop - start for start, stop in spans), time.perf_counter() - started_s


def uproot_and_dspeed_rate(path: Path, cores: int, block_width: int) -> float:
    """Events a second with one process a core. Start-up is left out, and nothing is written."""
    with loky.ProcessPoolExecutor(cores, env={"OMP_NUM_THREADS": "1"}) as pool:
        jobs = [pool.submit(_read_and_process, path, i, cores, block_width) for i in range(cores)]
        return sum(events / seconds for events, seconds in (job.result() for job in jobs))


def _predict_rate(pulses: np.ndarray, widths: tuple[Any, Any], cores: int) -> float:
    import keras
    import tensorflow as tf

    from hepsel_bege.paper.autoencoder import build_autoencoder
    from hepsel_bege.paper.cnn import build_classifier

    tf.config.threading.set_intra_op_parallelism_threads(cores)
    times_s = []
    for xla, size in product((False, True), (128, 256, 1024)):
        networks = [build_autoencoder(keras, 2, widths[0]), build_classifier(keras, widths[1])]
        both = keras.Sequential(networks)
        both.compile(jit_compile=xla)
        both.predict(pulses[:size], batch_size=size, verbose=0)
        started_s = time.perf_counter()
        both.predict(pulses, batch_size=size, verbose=0)
        times_s.append(time.perf_counter() - started_s)
    return len(pulses) / min(times_s)


def keras_rate(model: hepsel.Model, pulses: np.ndarray, cores: int) -> float:
    """Events a second through the model's autoencoder and CNN with ``predict``.

    It is the best of three batch sizes, with and without XLA, and with and without oneDNN.
    """
    widths = model.stage("dae").kernel_widths, model.stage("dae_cnn").kernel_widths
    rates = []
    for one_dnn in "01":  # TensorFlow reads this once, when it is imported
        settings = {"TF_ENABLE_ONEDNN_OPTS": one_dnn, "TF_CPP_MIN_LOG_LEVEL": "3"}
        with loky.ProcessPoolExecutor(1, env=settings | {"OMP_NUM_THREADS": str(cores)}) as pool:
            rates.append(pool.submit(_predict_rate, pulses, widths, cores).result())
    return max(rates)
