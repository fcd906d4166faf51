import numpy as np
import pytest
from numba import njit

from hepsel_bege.timing import room_for_sums, running_sum
from hepsel_bege.vectors import WIDTH, project


def summed(record):
    total = room_for_sums(record[None])
    running_sum(record, total)
    return total


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "f4", "f8"])
def test_the_running_sum_is_numpys_at_any_length(dtype):
    rng = np.random.default_rng(1)
    for samples in [*range(1, 20), 1023, 1836]:
        record = rng.integers(-30_000, 30_000, samples).astype(dtype)
        assert np.array_equal(summed(record), np.r_[0, record.cumsum(dtype=float)])


@pytest.mark.parametrize("samples", [32_768, 32_769, 70_000])
@pytest.mark.parametrize("value", [np.uint16(65_535), np.int16(-32_768)])
def test_the_running_sum_of_a_long_record_does_not_overflow(samples, value):
    assert summed(np.full(samples, value))[-1] == samples * int(value)


def test_the_projection_is_numpys():
    row, *matrix = np.random.default_rng(2).normal(size=(WIDTH + 1, WIDTH)).astype(np.float32)
    out = np.empty_like(row)
    njit(lambda *arrays: project(arrays[0], arrays[1], arrays[2]))(row, np.array(matrix), out)
    np.testing.assert_allclose(out, row.astype(float) @ matrix, atol=1e-5)
