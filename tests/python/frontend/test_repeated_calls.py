"""An eager call that comes again runs from a kept program, and must not differ from the first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait

CALLS = range(5)


def draw(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def test_each_call_reads_its_own_elements_at_any_offset_and_strides():
    data = draw(0, 5, 4, 4)
    x = plait.tensor(data)
    for i in CALLS:
        for ours, theirs in ((x[i], data[i]), (x[i].T, data[i].T), (x[:4, :, i % 4], data[:4, :, i % 4])):
            values, positions = ours.max(1)
            assert_array_equal(values.numpy(), theirs.max(1))
            assert_array_equal(positions.numpy(), theirs.argmax(1))


def test_numbers_strings_and_repeated_tensors_tell_calls_apart():
    a, b = draw(0, 6) * 9, draw(1, 6)
    x, y = plait.tensor(a), plait.tensor(b)
    for _ in CALLS:
        assert_allclose(plait.div(x, y, rounding_mode="floor").numpy(), np.floor(a / b))
        assert_allclose(plait.div(x, y, rounding_mode="trunc").numpy(), np.trunc(a / b))
        assert_allclose(plait.lerp(x, x, 0.25).numpy(), a)
        assert_allclose(plait.lerp(x, y, 0.25).numpy(), 0.75 * a + 0.25 * b)
        assert [plait.tensor([1]).clamp(min=low).dtype for low in (0, 0.0)] == [plait.int64, plait.float32]
        assert [np.signbit(x.copysign(zero).numpy()[0]) for zero in (0.0, -0.0)] == [False, True]


def test_views_stay_views_and_results_stay_fresh():
    x = plait.tensor(draw(0, 3, 4))
    for _ in CALLS:
        assert x.contiguous() is x
        assert np.shares_memory(x.reshape(12).numpy(), x.numpy())
        assert np.shares_memory(x[plait.tensor(0)].numpy(), x.numpy())
        assert not np.shares_memory(x.T.reshape(12).numpy(), x.numpy())
        assert plait.zeros(3).add_(1).tolist() == [1, 1, 1]


def test_every_call_makes_its_writes():
    x, mean, variance = plait.ones(4, 2), plait.zeros(2), plait.ones(2)
    for _ in CALLS:
        plait.batch_norm(x, mean, variance, training=True, momentum=0.5)
    assert mean.tolist() == [1 - 0.5 ** len(CALLS)] * 2


def test_a_shape_may_depend_on_the_elements():
    x = plait.arange(6)
    assert [x[x < i].tolist() for i in CALLS] == [list(range(i)) for i in CALLS]
    assert [len(plait.zeros(plait.tensor(i))) for i in CALLS] == list(CALLS)


def test_a_seed_gives_the_same_numbers_from_the_first_call_on():
    def draws():
        plait.manual_seed(3)
        return [plait.randn(7, 1, 3).numpy().tobytes() for _ in CALLS]

    first = draws()
    assert len(set(first)) == len(CALLS)
    assert draws() == first


def test_a_check_still_fails_under_the_name_that_was_called():
    x = plait.arange(4)
    for name in ("floor_divide", "floor_divide_"):
        for _ in CALLS:
            getattr(x.clone(), name)(x + 1)
        with pytest.raises(plait.ZeroDivisionError, match=f"^{name}:"):
            getattr(x.clone(), name)(x * 0)
