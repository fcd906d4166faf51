"""Times reading waveforms, beside uproot at its best settings.

The files that need ROOT itself (TArrayS, std::vector, its own basket sizes) are made only if
`root` is on the PATH. All files are read from the page cache.
"""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import uproot

from hepsel.inputs import open_source, write_tree
from hepsel_bege import Simulation

SAMPLES = 1024
_DISTINCT_EVENTS = 8192  # More than a basket holds, so that no compressor sees a repeat.
ROOT_COMPRESSIONS = {"none": 0, "zlib": 101, "lz4": 404, "zstd": 505}
_ROOT_MACRO = """
void make(const char *raw, const char *path, const char *kind, int events, int compression) {
   const int samples = %(samples)d, distinct = %(distinct)d;
   std::vector<UShort_t> pool(samples * distinct), row(samples);
   std::ifstream(raw, std::ios::binary).read((char *)pool.data(), 2 * pool.size());
   TFile file(path, "RECREATE", "", compression);
   TString layout(kind);
   auto tree = new TTree(layout == "tarray" ? "Data_R" : "events", "");
   TArrayS array(samples);
   UShort_t zero = 0; UInt_t flags = 0; ULong64_t time = 0;
   if (layout == "tarray") {
      tree->Branch("Channel", &zero); tree->Branch("Timestamp", &time);
      tree->Branch("Board", &zero); tree->Branch("Flags", &flags);
      tree->Branch("Samples", &array);
   } else if (layout == "vector") tree->Branch("waveform", &row);
   else tree->Branch("waveform", row.data(), "waveform[%(samples)d]/s");
   for (int event = 0; event < events; ++event, time += 1000000000) {
      auto first = pool.begin() + event %% distinct * samples;
      std::copy_n(first, samples, row.begin());
      std::copy_n(first, samples, array.GetArray());
      tree->Fill();
   }
   file.Write();
}
"""


@cache
def _pool() -> np.ndarray:
    return Simulation(events=_DISTINCT_EVENTS, samples=SAMPLES, seed=1).arrays()["waveform"]


def _waveforms(events: int) -> Iterator[np.ndarray]:
    for start in range(0, events, 2048):
        yield _pool()[start % _DISTINCT_EVENTS :][: min(2048, events - start)]


def make_tree(folder: Path, events: int, compression: str) -> Path:
    """Fixed arrays in 4 MB baskets, as hepsel and uproot write them."""
    path = folder / f"uproot_fixed_{compression}_{events}.root"
    if not path.exists():
        write_tree(path, "events", ({"waveform": w} for w in _waveforms(events)), compression)
    return path


def make_with_root(folder: Path, events: int, layout: str, compression: str) -> Path | None:
    """``fixed``, ``vector`` or CoMPASS's ``tarray``, with ROOT's defaults. None without ROOT."""
    path = folder / f"root_{layout}_{compression}_{events}.root"
    if not path.exists():
        if not shutil.which("root"):
            return None
        raw, macro = folder / "pool.raw", folder / "make.C"
        _pool().astype("=u2").tofile(raw)
        macro.write_text(_ROOT_MACRO % {"samples": SAMPLES, "distinct": _DISTINCT_EVENTS})
        setting = ROOT_COMPRESSIONS[compression]
        call = f'make.C("{raw.name}","{path.name}","{layout}",{events},{setting})'
        subprocess.run(
            ["root", "-l", "-b", "-q", call], cwd=folder, check=True, capture_output=True
        )
    return path


def make_compass(folder: Path, events: int) -> Path:
    """CoMPASS binary with an energy and a waveform in each record."""
    path = folder / f"compass_{events}.BIN"
    if not path.exists():
        head = [("ids", "<u4"), ("time", "<u8"), ("energy", "<u2"), ("flags", "<u4")]
        record = np.dtype([*head, ("probe", "u1"), ("count", "<u4"), ("samples", "<u2", SAMPLES)])
        with path.open("wb") as file:
            file.write((0xCAE9).to_bytes(2, "little"))
            for index, waveforms in enumerate(_waveforms(events)):
                records = np.zeros(len(waveforms), record)
                records["time"] = (2048 * index + np.arange(len(waveforms))) * 10**9
                records["count"], records["samples"] = SAMPLES, waveforms
                records.tofile(file)
    return path


def read_with_hepsel(path: Path, threads: int) -> int:
    with open_source(path) as source, ThreadPoolExecutor(threads) as pool:
        spans = pairwise(source.boundaries())
        return sum(pool.map(lambda span: len(source.read(["waveform"], *span)["waveform"]), spans))


def speed_up_uproot() -> None:
    """Twice as fast as its default. Setting uproot.ZLIB.library would affect only writing."""
    uproot.compression._DecompressZLIB.library = "deflate"


def read_with_uproot(path: Path, threads: int, handler: type, step: int) -> int:
    """Reads basket-aligned steps on ``threads`` threads, with no cache."""
    speed_up_uproot()
    with uproot.open(path, handler=handler, array_cache=None) as file:
        branch = file["Data_R/Samples"] if "Data_R" in file else file["events/waveform"]
        edges = np.array(branch.entry_offsets)
        cuts = np.unique([*edges[edges.searchsorted(range(0, edges[-1], step))], edges[-1]])
        # Awkward is a hundred times slower for TArrayS, and NumPy objects are for vectors.
        library = "ak" if branch.typename.startswith("std::vector") else "np"

        def read(span: tuple[int, int]) -> int:
            return len(branch.array(entry_start=span[0], entry_stop=span[1], library=library))

        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(read, pairwise(cuts.tolist())))


def race(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each one's best time in seconds. They take turns, so that a busy spell slows them all."""
    best_s = [np.inf] * len(works)
    for _, (index, work) in product(range(rounds), enumerate(works)):
        started_s = time.perf_counter()
        work()
        best_s[index] = min(best_s[index], time.perf_counter() - started_s)
    return best_s


def best_uproot(path: Path, threads: int) -> Callable[[], int]:
    """uproot's fastest way to read the file, over its sources, step sizes and thread counts."""
    handlers = uproot.MemmapSource, uproot.MultithreadedFileSource
    trials = [
        partial(read_with_uproot, path, count, handler, step)
        for handler, step, count in product(handlers, (2048, 16384), {1, threads})
    ]
    read_with_hepsel(path, threads)  # brings the file into the page cache
    return trials[np.argmin(race(*trials, rounds=1))]


def measure(folder: Path, events: int, threads: int) -> Iterator[tuple[str, float, float, str]]:
    """Each file's name, hepsel's and the peer's events a second, and the peer."""
    paths = [make_tree(folder, events, compression) for compression in ROOT_COMPRESSIONS]
    made_by_root = [("fixed", compression) for compression in ROOT_COMPRESSIONS]
    made_by_root += [("vector", "zlib"), ("tarray", "zlib"), ("tarray", "none")]
    paths += filter(None, (make_with_root(folder, events, *kind) for kind in made_by_root))
    ours = partial(partial, read_with_hepsel, threads=threads)
    for path in paths:
        ours_s, peer_s = race(ours(path), best_uproot(path, threads))
        yield path.name, events / ours_s, events / peer_s, "uproot"
    compass, tree = make_compass(folder, events), paths[0]
    ours_s, tree_s = race(ours(compass), ours(tree), rounds=9)
    tree_s *= compass.stat().st_size / tree.stat().st_size
    yield compass.name, events / ours_s, events / tree_s, "an uncompressed tree, for equal bytes"
