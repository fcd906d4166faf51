import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import awkward as ak
import flask
import numpy as np
import pytest
import uproot
from werkzeug.serving import make_server

from hepsel import HepselError, Status
from hepsel.inputs import InputOptions, open_source

COMPRESSIONS = {
    "none": None,
    "zlib": uproot.ZLIB(1),
    "lz4": uproot.LZ4(1),
    "zstd": uproot.ZSTD(1),
    "lzma": uproot.LZMA(1),
}


def read_all(path, name="waveform", **options):
    with open_source(path, InputOptions(**options)) as source:
        return source.read([name], 0, source.entries)[name]


def pulses(events, samples=32, seed=0):
    return np.random.default_rng(seed).integers(250, 270, (events, samples)).astype(np.uint16)


def write(path, columns, edges=None, name="events", compression="zlib"):
    """Writes with uproot alone, one basket between each pair of edges."""
    types = {
        key: np.dtype((c.dtype, c.shape[1:])) if isinstance(c, np.ndarray) else c.type.content
        for key, c in columns.items()
    }
    create = uproot.update if path.exists() else uproot.recreate
    with create(path) as file:
        file.compression = COMPRESSIONS[compression]
        tree = file.mktree(name, types)
        for start, stop in pairwise(edges or [0, len(next(iter(columns.values())))]):
            tree.extend({key: column[start:stop] for key, column in columns.items()})
    return path


@pytest.fixture(scope="module")
def th228(data):
    return uproot.open(data / "th228.root")["events/waveform"].array(library="np", entry_stop=80)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("fixed_array", {}, lambda w: w[:40]),
        ("vector_ushort", {}, lambda w: w[:40]),
        ("rntuple", {}, lambda w: w[:40]),
        ("vector_float_volts", {}, lambda w: 1 - w[:40] / 32768),
        ("tarray_compass_style", {}, lambda w: w[:40] // 4),
        ("two_channels", {"channel": 0}, lambda w: w[:40]),
        ("two_channels", {"channel": 1}, lambda w: w[40:]),
    ],
)
def test_each_layout_gives_the_same_pulses(data, th228, name, options, expected):
    with open_source(data / "layouts" / f"{name}.root", InputOptions(**options)) as source:
        assert source.entries == 40
        for start, stop in [(0, 40), (3, 4), (5, 31), (39, 40)]:
            waveforms = source.read(["waveform"], start, stop)["waveform"]
            assert waveforms.dtype.isnative and waveforms.flags.c_contiguous
            np.testing.assert_array_equal(waveforms, expected(th228)[start:stop])


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_large_reads_are_right_and_share_no_memory(tmp_path, compression, dtype):
    waveforms = pulses(900, 512).astype(dtype)
    edges = [0, 300, 600, 900]
    path = write(tmp_path / "run.root", {"waveform": waveforms}, edges, compression=compression)
    spans = [(0, 300), (0, 300), (300, 900), (100, 900), (0, 900)]
    with open_source(path) as source:
        chunks = [source.read(["waveform"], *span)["waveform"] for span in spans]
    for span, chunk in zip(spans, chunks, strict=True):
        np.testing.assert_array_equal(chunk, waveforms[slice(*span)], strict=True)
        chunk[:] = 0


def test_ragged_entries_keep_their_rows(data, th228):
    waveforms = read_all(data / "layouts" / "counted_array_ragged.root")
    lengths = {7: 0, 19: 500}
    assert waveforms.tolist() == [th228[i, : lengths.get(i, 1836)].tolist() for i in range(40)]


def test_compass_trees_give_seconds_channel_and_flags(data):
    path = data / "layouts" / "tarray_compass_style.root"
    tree = uproot.open(path)["Data_R"].arrays(["Timestamp", "Channel", "Flags"], library="np")
    np.testing.assert_allclose(read_all(path, "time_s"), tree["Timestamp"] / 1e12, rtol=1e-15)
    np.testing.assert_array_equal(read_all(path, "channel"), tree["Channel"])
    np.testing.assert_array_equal(read_all(path, "flags"), tree["Flags"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty_tree", "has no events"),
        ("custom_class", "C\\+\\+ class MGTEvent"),
        ("two_channels", "channel 0 .*channel 1 .*--channel"),
    ],
)
def test_unusable_layouts_are_refused_with_the_cause(data, name, cause):
    with pytest.raises(HepselError, match=f"{name}.root.*{cause}"):
        read_all(data / "layouts" / f"{name}.root")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_any_range_equals_what_was_written_also_on_several_threads(tmp_path, compression):
    rng = np.random.default_rng(1)
    lengths = rng.integers(0, 40, 600)
    columns = {
        "waveform": pulses(600, 256),
        "grid": rng.integers(-9, 9, (600, 3, 5)).astype(np.int64),
        "pt": ak.unflatten(rng.integers(0, 9, lengths.sum()).astype(np.float32), lengths),
        "flag": rng.random(600) > 0.5,
        "mass": rng.random(600),
    }
    edges = [0, 1, 2, 50, 51, *range(60, 300, 10), 600]
    path = write(tmp_path / "run.root", columns, edges, compression=compression)
    spans = [(0, 600), (0, 0), (600, 600), (1, 2), *np.sort(rng.integers(0, 601, (30, 2))).tolist()]
    with open_source(path) as source, ThreadPoolExecutor(4) as pool:
        chunks = list(pool.map(lambda span: source.read(list(columns), *span), spans))
    for (start, stop), chunk in zip(spans, chunks, strict=True):
        assert isinstance(chunk["pt"], ak.Array)
        for name, column in columns.items():
            assert ak.array_equal(chunk[name], column[start:stop]), (name, start, stop)


@pytest.mark.parametrize("is_list", [False, True])
def test_a_huge_basket_is_read_in_bounded_chunks(tmp_path, is_list):
    waveforms = np.tile(pulses(1000, 1001), (20, 1))
    waveforms[:, 0] = np.arange(len(waveforms))
    column = ak.from_regular(waveforms) if is_list else waveforms
    path = write(tmp_path / "run.root", {"waveform": column}, compression="lz4")
    with open_source(path) as source:
        edges = source.boundaries()
        assert np.diff(edges).max() * waveforms[0].nbytes <= 16 << 20
        for start, stop in pairwise(edges):
            chunk = source.read(["waveform"], start, stop)["waveform"]
            assert np.array_equal(chunk, waveforms[start:stop])


def test_baskets_that_did_not_compress_mix_with_those_that_did(tmp_path):
    waveforms = pulses(300, 256)
    waveforms[100:200] = np.random.default_rng(5).integers(0, 1 << 16, (100, 256))
    path = write(tmp_path / "run.root", {"waveform": waveforms}, [0, 100, 200, 300])
    with open_source(path) as source:
        for start, stop in [(0, 300), (50, 250), (100, 200), (150, 300)]:
            chunk = source.read(["waveform"], start, stop)["waveform"]
            np.testing.assert_array_equal(chunk, waveforms[start:stop])


def test_small_baskets_are_joined_into_chunks_of_whole_baskets(tmp_path):
    baskets = list(range(0, 3001, 100))
    path = write(
        tmp_path / "run.root", {"waveform": pulses(3000, 2000)}, baskets, compression="none"
    )
    with open_source(path) as source:
        assert source.boundaries() == [0, 1000, 2000, 3000]
        assert source.boundaries(1300) == [0, 1300, 2600, 3000]


def test_rntuples_read_across_clusters(tmp_path):
    rng = np.random.default_rng(2)
    lengths = rng.integers(0, 4, 90)
    record = ak.Array(
        {
            "adc": ak.from_regular(pulses(90).astype(np.int16)),
            "pt": ak.unflatten(rng.random(lengths.sum()), lengths),
            "grid": rng.random((90, 3)),
            "channel": np.zeros(90, np.int32),
        }
    )
    with uproot.recreate(tmp_path / "run.root") as file:
        ntuple = file.mkrntuple("events", record[:20])
        ntuple.extend(record[20:55])
        ntuple.extend(record[55:])
    with open_source(tmp_path / "run.root") as source:
        for start, stop in [(0, 90), (19, 56), (20, 55), (60, 61), (20, 20)]:
            chunk = source.read(["waveform", *record.fields], start, stop)
            assert chunk["waveform"].tolist() == record["adc"][start:stop].tolist()
            for name in record.fields:
                assert chunk[name].tolist() == record[name][start:stop].tolist()


def test_a_tree_without_waveforms_reads_and_says_why_it_has_none(tmp_path):
    columns = {"jet_pt": ak.Array([[1.5], [], [2.5, 3.5]] * 30), "channel": np.arange(90) % 3}
    with open_source(write(tmp_path / "run.root", columns)) as source:
        assert set(source.columns) == {"jet_pt", "njet_pt", "channel"}
        assert source.read(["jet_pt"], 0, 3)["jet_pt"].tolist() == [[1.5], [], [2.5, 3.5]]
        with pytest.raises(HepselError, match=r"no waveforms.*jet_pt"):
            source.read(["waveform"], 0, 1)
        with pytest.raises(HepselError, match="Did you mean `jet_pt`"):
            source.read(["jetpt"], 0, 1)


def test_trees_and_branches_are_asked_for_only_where_ambiguous(tmp_path):
    path = write(tmp_path / "run.root", {"gain": np.ones(1)}, name="settings")
    write(path, {"ch0": pulses(5), "ch1": pulses(5, seed=1), "fit": np.ones((5, 3))}, name="a")
    with pytest.raises(HepselError, match=r"ch0, ch1\. Choose one with --branch"):
        read_all(path)
    np.testing.assert_array_equal(read_all(path, branch="ch1"), pulses(5, seed=1))
    write(path, {"adc": pulses(7)}, name="b")
    with pytest.raises(HepselError, match=r"a \(5 events\), b \(7 events\).*--tree"):
        read_all(path)
    np.testing.assert_array_equal(read_all(path, tree="b"), pulses(7))
    for wrong in ({"tree": "c"}, {"tree": "b", "branch": "adcs"}, {"tree": "b", "channel": 2}):
        with pytest.raises(HepselError, match=r"run\.root"):
            read_all(path, **wrong)


def test_time_axes_and_lists_of_channel_numbers_are_not_waveforms(tmp_path):
    scope = write(tmp_path / "scope.root", {"time": np.ones((5, 32)), "volts": pulses(5)})
    np.testing.assert_array_equal(read_all(scope), pulses(5))
    grid = pulses(100).reshape(5, 20, 32)
    crate = write(tmp_path / "crate.root", {"channels": np.tile(range(40, 60), (5, 1)), "w": grid})
    np.testing.assert_array_equal(read_all(crate, channel=43), grid[:, 3])


@pytest.mark.parametrize("name", ["hit.channel", "fChannel", "chID", "channel_number"])
def test_channel_numbers_are_found_under_their_usual_names(tmp_path, name):
    path = write(tmp_path / "run.root", {"adc": pulses(6), name: np.arange(6) % 2})
    with pytest.raises(HepselError, match="several channels"):
        read_all(path)


def test_other_channels_keep_their_rows_whatever_their_length(tmp_path):
    channels = np.arange(30) % 3
    rows = [pulses(1, 32 + 8 * channel, seed)[0] for seed, channel in enumerate(channels)]
    path = write(tmp_path / "run.root", {"adc": ak.Array(rows), "Channel": channels})
    waveforms = read_all(path, channel=1)
    np.testing.assert_array_equal(waveforms[1::3], rows[1::3])
    assert not waveforms[channels != 1].any()
    expected = np.where(channels == 1, Status.GOOD, Status.OTHER_CHANNEL)
    np.testing.assert_array_equal(read_all(path, "status", channel=1), expected)
    with pytest.raises(HepselError, match="no events of the chosen channel"):
        read_all(path, channel=5)


@pytest.mark.parametrize("column", ["channel", "board"])
def test_one_stray_event_of_another_detector_is_never_mixed_in(tmp_path, column):
    columns = {
        "waveform": pulses(5000),
        "channel": np.zeros(5000, int),
        "board": np.zeros(5000, int),
    }
    columns[column][1000] = 3
    path = write(tmp_path / "run.root", columns)
    with pytest.raises(HepselError, match=r"\(4,999 events\).* 3 \(1 events\)"):
        read_all(path)
    assert np.flatnonzero(read_all(path, "status", **{column: 3}) == Status.GOOD).tolist() == [1000]


def test_a_users_status_branch_is_not_taken_for_ours(tmp_path):
    path = write(tmp_path / "run.root", {"waveform": pulses(3), "status": np.ones(3, np.int32)})
    with open_source(path) as source:
        assert "status" not in source.columns
        assert source.read(["input_status"], 0, 3)["input_status"].tolist() == [1, 1, 1]


def test_the_unit_of_timestamps_is_never_guessed(tmp_path):
    ticks = np.array([0, 125, 250])
    path = write(tmp_path / "run.root", {"waveform": pulses(3), "timestamp": ticks})
    with open_source(path) as source:
        assert "time_s" not in source.columns
    with pytest.raises(HepselError, match="--time-unit"):
        read_all(path, time_branch="timestamp")
    np.testing.assert_allclose(read_all(path, "time_s", time_unit="ms"), ticks / 1000)
    np.testing.assert_allclose(read_all(path, "time_s", time_unit="8 ns"), [0, 1e-6, 2e-6])
    compass = write(tmp_path / "c.root", {"Samples": pulses(3), "Timestamp": ticks}, name="Data_F")
    np.testing.assert_allclose(read_all(compass, "time_s"), ticks / 1e12)
    named = write(tmp_path / "named.root", {"waveform": pulses(3), "time_us": ticks})
    np.testing.assert_allclose(read_all(named, "time_s"), ticks / 1e6)


def test_a_file_of_histograms_is_refused(tmp_path):
    with uproot.recreate(tmp_path / "run.root") as file:
        file["spectrum"] = np.histogram([1, 2])
    with pytest.raises(HepselError, match=r"only spectrum \(TH1D\).*hepsel fit"):
        open_source(tmp_path / "run.root")


def test_every_truncation_is_refused(tmp_path):
    whole = write(tmp_path / "run.root", {"waveform": pulses(200)}).read_bytes()
    for size in [
        0,
        3,
        10,
        100,
        len(whole) - 1,
        *np.random.default_rng(3).integers(0, len(whole), 25),
    ]:
        (tmp_path / "cut.root").write_bytes(whole[:size])
        with pytest.raises(HepselError, match=r"cut\.root"):
            open_source(tmp_path / "cut.root")


@pytest.mark.parametrize("compression", ["zlib", "lz4", "zstd"])
def test_a_corrupt_basket_is_an_error_when_it_is_reached(tmp_path, compression):
    edges = [0, 100, 200, 300]
    path = write(
        tmp_path / "run.root", {"waveform": pulses(300, 256)}, edges, compression=compression
    )
    with uproot.open(path) as file:
        seek = file["events/waveform"].member("fBasketSeek")[1]
    with path.open("r+b") as file:
        file.seek(seek + 90)
        file.write(bytes(2000))
    with open_source(path) as source:
        assert len(source.read(["waveform"], 0, 100)["waveform"]) == 100
        for span in [(0, 300), (150, 151)]:
            with pytest.raises(HepselError, match=r"run\.root is truncated or corrupt"):
                source.read(["waveform"], *span)


def test_damage_to_baskets_gives_a_clear_error_or_the_right_numbers(tmp_path):
    expected = ak.from_regular(pulses(120))
    whole = write(tmp_path / "run.root", {"adc": expected}, [0, 40, 80, 120]).read_bytes()
    with uproot.open(tmp_path / "run.root") as file:
        seeks = file["events/adc"].member("fBasketSeek")[:3]
    rng, refused = np.random.default_rng(4), 0
    for at in rng.integers(seeks[0], seeks[-1], 120):
        (tmp_path / "bad.root").write_bytes(whole[:at] + rng.bytes(4) + whole[at + 4 :])
        try:
            assert read_all(tmp_path / "bad.root").tolist() == expected.tolist()
        except HepselError as error:
            assert "bad.root" in str(error)
            refused += 1
    assert refused > 60


def test_the_fingerprint_follows_content_and_choices_but_not_the_name(tmp_path):
    def fingerprint(path, **options):
        with open_source(path, InputOptions(**options)) as source:
            return source.fingerprint

    columns = {"waveform": pulses(6), "channel": np.arange(6) % 2}
    path = write(tmp_path / "run.root", columns)
    copy = shutil.copy(path, tmp_path / "é [1]::a:b.root")
    other = write(tmp_path / "other.root", columns | {"waveform": pulses(6, seed=1)})
    assert fingerprint(path, channel=0) == fingerprint(copy, channel=0, branch="waveform")
    assert len({fingerprint(p, channel=c) for p in (path, other) for c in (0, 1)}) == 4


def test_urls_give_the_same_as_the_local_file(tmp_path):
    path = write(tmp_path / "run.root", {"waveform": pulses(300)}, [0, 100, 300])
    app = flask.Flask("files", static_folder=tmp_path, static_url_path="")
    app.add_url_rule("/whole/run.root", view_func=lambda: path.read_bytes())
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        address = f"http://127.0.0.1:{server.port}"
        with open_source(f"{address}/run.root") as remote, open_source(path.as_uri()) as local:
            assert remote.fingerprint == local.fingerprint
            assert np.array_equal(remote.read(["waveform"], 50, 300)["waveform"], pulses(300)[50:])
        with pytest.raises(HepselError, match=r"missing\.root.*Check the URL"):
            open_source(f"{address}/missing.root")
        with pytest.raises(HepselError, match=r"only whole files.*simplecache::"):
            open_source(f"{address}/whole/run.root")
        assert np.array_equal(read_all(f"simplecache::{address}/whole/run.root"), pulses(300))
    finally:
        server.shutdown()
        server.server_close()
