"""What earlier releases wrote still opens, and their models still give their numbers.

Each archive holds a simulated `run.root` and the folder `out` of that release's `hepsel apply`,
with every strategy and two labels. Never write one again: add one for each new release.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hepsel

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return hepsel.Result(tmp_path / "out")


def test_the_model_gives_the_stored_numbers(stored, tmp_path):
    again = hepsel.apply(
        stored.folder, tmp_path / "run.root", tmp_path / "again", strategies=stored.strategies
    )
    then, now = stored.events(), again.events()
    assert now.keys() == then.keys()
    for name, values in then.items():
        # Processors round float32 sums differently.
        np.testing.assert_allclose(now[name], values, rtol=1e-3, atol=1e-3, err_msg=name)
    for strategy in stored.strategies:
        assert again.accepted(strategy).sum() == stored.accepted(strategy).sum() > 0


def test_the_summary_efficiency_and_labels_open(stored):
    assert stored.summary["events"] == 150
    for strategy, record in stored.summary["strategies"].items():
        assert stored.efficiency(strategy).value == pytest.approx(record["efficiency"]["value"])
    labels = hepsel.LabelStore(stored.folder).labels()
    assert [(x.entry, x.label, x.kind, x.random) for x in labels] == [
        (3, "normal", "", False),
        (7, "anomalous", "slow", True),
    ]
