"""Time hepsel beside its peers, on the same files and cores. Run it on an idle machine.

    python benchmarks/run.py [--folder DIR] [--events N] [--model DIR] [PART ...]

Files are simulated into the folder, kept for the next run, and read from the page cache.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import peers
import reading
from reading import race

import hepsel
from hepsel.inputs import write_tree
from hepsel_bege import Simulation

Row = tuple[str, str, str, str]
"""The work, hepsel's figure, the peer's, and their ratio."""


BASE_EVENTS = 100_000
"""A run this long has all the fixed costs: the model, the checks, the line fits and the report."""


def rates(work: str, ours: float, peer: float, name: str) -> Row:
    return work, f"{ours:,.0f}/s", f"{name}: {peer:,.0f}/s", f"{ours / peer:.2f}"


def command(*arguments: object) -> tuple[float, float]:
    """The wall time in seconds and the peak memory in MB of one ``hepsel`` command."""
    # A child inherits its parent's peak, so a small interpreter stands between them.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(-1).ru_maxrss / 1024)"
    )
    program = [Path(sys.executable).with_name("hepsel"), "--quiet", *map(str, arguments)]
    output = subprocess.check_output([sys.executable, "-S", "-c", measure, *program])
    wall_s, peak_mb = map(float, output.split())
    return wall_s, peak_mb


@dataclass
class Bench:
    folder: Path
    events: int
    given_model: Path | None
    cores: int = hepsel.available_cores()

    def run_file(self, events: int, compression: str = "zstd", **detector: int) -> Path:
        """A run of distinct events. Files of one length hold the same ones."""
        name = "_".join(map(str, ["run", events, compression, *detector.values()]))
        path = self.folder / f"{name}.root"
        if not path.exists():
            chunks = Simulation(events=events, seed=events, **detector).chunks()
            with hepsel.write_atomically(path) as temporary:
                write_tree(temporary, "events", chunks, compression)
        return path

    def fresh(self, name: str = "out") -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    @cached_property
    def model(self) -> Path:
        trained = self.folder / "trained"
        if self.given_model is None:
            hepsel.analyse(self.run_file(22_000), trained, period="2.5ns", lines="radon")
        return self.given_model or trained / "model"

    @cached_property
    def waveforms(self) -> np.ndarray:
        return Simulation(events=16_384, seed=2).arrays()["waveform"]

    @cached_property
    def dspeed_width(self) -> int:
        """The block width at which dspeed is fastest."""
        # At 128, the number of bins, dspeed broadcasts along the wrong axis.
        chains = {width: peers.dspeed_chain(self.waveforms, width) for width in (32, 64, 120, 256)}
        times_s = race(*(partial(run, self.waveforms) for run in chains.values()))
        return [*chains][np.argmin(times_s)]

    def applying(self, path: Path, model: Path | None = None, **more: object) -> Callable:
        return lambda: hepsel.apply(model or self.model, path, self.fresh(), **more)

    def race_from_file(self, work: str, base: Path, path: Path) -> Iterator[Row]:
        """hepsel's rate is that of the events beyond a short run, which leaves out start-up."""
        with_dspeed = []
        base_s, ours_s, uproot_s, _ = race(
            self.applying(base),
            self.applying(path),
            reading.best_uproot(path, self.cores),
            lambda: with_dspeed.append(
                peers.uproot_and_dspeed_rate(path, self.cores, self.dspeed_width)
            ),
        )
        ours = (self.events - BASE_EVENTS) / (ours_s - base_s)
        yield rates(work, ours, self.events / uproot_s, "uproot, reading only")
        yield rates(work, ours, max(with_dspeed), "uproot + dspeed")

    def throughput(self) -> Iterator[Row]:
        for compression in ("zlib", "zstd", "lz4", "none"):
            files = (self.run_file(events, compression) for events in (BASE_EVENTS, self.events))
            yield from self.race_from_file(f"apply, {compression}", *files)

    def rewritten_by_root(self, events: int, compression: str) -> Path:
        path = self.folder / f"hadd_{events}_{compression}.root"
        if not path.exists():
            setting, source = reading.ROOT_COMPRESSIONS[compression], self.run_file(events, "none")
            with hepsel.write_atomically(path) as temporary:
                words = ["hadd", "-O", f"-f{setting}", temporary, source]
                subprocess.run(words, check=True, capture_output=True)
        return path

    def root_throughput(self) -> Iterator[Row]:
        """The same with ROOT's own baskets and compressors, if its `hadd` is on the PATH."""
        for compression in ("zlib", "zstd") if shutil.which("hadd") else ():
            files = (self.rewritten_by_root(n, compression) for n in (BASE_EVENTS, self.events))
            yield from self.race_from_file(f"apply, {compression}, written by ROOT", *files)

    def features(self) -> Iterator[Row]:
        model = hepsel.Model.load(self.model)

        def paper() -> dict:
            names = ["amplitude_trapezoid", "pulse", "derivative"]
            made = model.transform({"waveform": self.waveforms}, names)
            return made | model.stage("features").measure(made["pulse"], made["derivative"])

        dspeed = partial(peers.dspeed_chain(self.waveforms, self.dspeed_width), self.waveforms)
        peers.check_dspeed(dspeed(), paper())
        default = partial(hepsel.Selector(model).batch, self.waveforms)
        *ours, peer = len(self.waveforms) / np.array(race(paper, default, dspeed, rounds=20))
        yield rates("the paper's energy and features, one core", ours[0], peer, "dspeed")
        yield rates("the whole default selection, one core", ours[1], peer, "dspeed")

    def strategy_rate(self, strategy: str, compression: str) -> float:
        short, long = (self.run_file(events, compression) for events in (22_000, BASE_EVENTS))
        short_s, long_s = race(*(self.applying(p, strategies=strategy) for p in (short, long)))
        return (BASE_EVENTS - 22_000) / (long_s - short_s)

    def strategies(self) -> Iterator[Row]:
        for strategy in hepsel.Model.load(self.model).config.strategy_names:
            rate = self.strategy_rate(strategy, "zstd")
            yield f"apply --strategies {strategy}, zstd", f"{rate:,.0f}/s", "", ""

    def networks(self) -> Iterator[Row]:
        """hepsel starts from the raw file and writes its outputs; Keras only predicts."""
        ours, model = self.strategy_rate("dae_cnn", "lz4"), hepsel.Model.load(self.model)
        made = model.transform({"waveform": self.waveforms}, ["pulse", "derivative"])
        pulses = np.stack([made["pulse"], made["derivative"]], 2)
        yield rates("dae_cnn", ours, peers.keras_rate(model, pulses, self.cores), "Keras predict")

    def readers(self) -> Iterator[Row]:
        for name, *figures in reading.measure(self.folder, 100_000, self.cores):
            yield rates(f"read {name}", *figures)

    def latency(self) -> Iterator[Row]:
        selector = hepsel.Selector(self.model)
        times_us = 1e6 * np.array(
            race(*(partial(selector.one, w) for w in self.waveforms), rounds=1)
        )
        median, p99 = np.percentile(times_us[100:], [50, 99])
        yield "Selector.one", f"median {median:.0f} µs, p99 {p99:.0f} µs", "", ""

    def commands(self) -> Iterator[Row]:
        def best(work: str, *arguments: object) -> Row:
            return work, f"{min(command(*arguments)[0] for _ in range(3)):.2f} s", "", ""

        out = ["-o", self.fresh(), "--overwrite"]
        yield best("hepsel --help", "--help")
        yield best("apply, 1000 events", "apply", self.model, self.run_file(1000), *out)
        command("apply", self.model, self.run_file(22_000), *out)
        yield best("fit", "fit", out[1], "--lines", "radon", "-o", self.fresh("fit"), "--overwrite")
        yield best("limit", "limit", out[1], "--signal", "csl", "--exposure", "20 kg day")
        yield best("compare", "compare", out[1], "--truth", "true_class")

    def memory(self) -> Iterator[Row]:
        def row(work: str, *arguments: object) -> Row:
            wall_s, peak_mb = command(*arguments, "-o", self.fresh())
            return work, f"{wall_s:.1f} s, {peak_mb:,.0f} MB", "", ""

        for events in (200_000, 2_000_000):
            yield row(f"apply, {events:,} events", "apply", self.model, self.run_file(events))
        for events in (22_000, 2_000_000):
            options = ["--period", "2.5ns", "--lines", "radon"]
            yield row(f"analyse, {events:,} events", "analyse", self.run_file(events), *options)

    def shapes(self) -> Iterator[Row]:
        """Long records, and many small files."""
        long = partial(self.run_file, samples=4000)
        trained = self.folder / "trained_4000"
        hepsel.analyse(long(22_000), trained, period="2.5ns", lines="radon", strategies="pulsenet")
        works = (self.applying(long(events), trained) for events in (22_000, 200_000))
        short_s, long_s, peer_s = race(*works, reading.best_uproot(long(200_000), self.cores))
        ours, peer = 178_000 / (long_s - short_s), 200_000 / peer_s
        yield rates("apply, 4000 samples, zstd", ours, peer, "uproot, reading only")

        small = self.folder / "small"
        if not small.exists():
            with hepsel.write_atomically(small) as temporary:
                temporary.mkdir()
                for seed in range(2000):
                    chunks = Simulation(events=100, seed=seed).chunks()
                    write_tree(temporary / f"{seed}.root", "events", chunks, "zstd")
        wall_s, peak_mb = command("apply", self.model, small / "*.root", "-o", self.fresh())
        yield "apply, 2000 files of 100 events", f"{wall_s:.1f} s, {peak_mb:,.0f} MB", "", ""


PARTS = [
    "throughput",
    "root_throughput",
    "features",
    "strategies",
    "networks",
    "readers",
    "latency",
    "commands",
    "memory",
    "shapes",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(PARTS)}; by default all")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "hepsel-bench"))
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--model", type=Path, help="one trained on the default simulation")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    bench = Bench(arguments.folder, arguments.events, arguments.model)
    print(f"{platform.platform()}, {bench.cores} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| Work | hepsel | Peer | Ratio |\n|---|---|---|---|")
    for part in arguments.parts or PARTS:
        for row in getattr(bench, part)():
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
