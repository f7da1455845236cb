"""When `compile` traces again, and when it does not."""

import functools
import gc
import types
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import plait

SCALE = 1.0


def counted(function, **options):
    calls = []

    def counting(*args, **kwargs):
        calls.append(None)
        return function(*args, **kwargs)

    return plait.compile(counting, **options), calls


def test_one_trace_for_each_signature():
    f, calls = counted(lambda x, scale=1: {"y": x * scale, "scale": scale})
    for _ in range(2):
        assert f(plait.ones(2))["y"].tolist() == [1, 1]
        assert f(plait.ones(3))["y"].tolist() == [1, 1, 1]
        assert f(np.ones(2))["y"].dtype == plait.float64
        assert f(plait.ones(2), scale=2)["scale"] == 2
    assert len(calls) == 4


def test_constants_that_compare_equal_are_told_apart():
    f = plait.compile(lambda x, c: x * c)
    assert [f(plait.tensor(1), c).dtype for c in (1, 1.0)] == [plait.int64, plait.float32]
    assert [np.signbit(f(plait.tensor(1.0), c).item()) for c in (0.0, -0.0)] == [False, True]


def test_dynamic_shapes_share_a_trace():
    f, calls = counted(lambda x: x.reshape(x.shape[0] * 2).sum() / x.shape[0], dynamic_shapes=({0: "n"},))
    assert [f(plait.ones(n, 2)).item() for n in (3, 5, 9)] == [2, 2, 2]
    assert len(calls) == 1


def test_a_branch_on_a_size_is_guarded():
    f = plait.compile(lambda x: x + 1 if x.shape[0] > 3 else x - 1, dynamic_shapes=({0: "n"},))
    assert [f(plait.zeros(n))[0].item() for n in (2, 5, 3, 4)] == [-1, 1, -1, 1]


def test_captured_tensors_are_read_afresh():
    weight, array = plait.ones(2), np.ones(1000, np.float32)
    f, calls = counted(lambda x: x * weight + plait.sum(array))
    f(plait.ones(2))
    weight.mul_(3)
    array[0] = 2
    assert f(plait.ones(2)).tolist() == [1004, 1004]
    assert len(calls) == 1


@dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Settings:
    scale = 1.0

    @property
    def doubled(self):
        return 2 * self.scale

    def times(self, x):
        return x * self.doubled / 2


def scaled_by_global(x):
    return x * SCALE


def closure_variable(monkeypatch):
    scale = 1.0

    def edit():
        nonlocal scale
        scale = 2.0

    return lambda x: x * scale, edit


def global_of_a_helper(monkeypatch):
    return functools.partial(lambda x: scaled_by_global(x)), lambda: monkeypatch.setitem(globals(), "SCALE", 2.0)


def nested_container(monkeypatch):
    state = {"scales": [(plait.tensor(1.0),)]}
    return lambda x: x * state["scales"][0][0], lambda: state["scales"].insert(0, (plait.tensor(2.0),))


def new_key(monkeypatch):
    state = {}
    return lambda x: x * state.get("scale", 1.0), lambda: state.update(scale=2.0)


def slot(monkeypatch):
    settings = Slotted()
    return lambda x: x * settings.scale, lambda: setattr(settings, "scale", 2.0)


def class_attribute(monkeypatch):
    return Settings().times, lambda: monkeypatch.setattr(Settings, "scale", 2.0)


def attribute_that_hides_the_class(monkeypatch):
    settings = Settings()
    return settings.times, lambda: setattr(settings, "scale", 2.0)


def module_attribute(monkeypatch):
    config = types.ModuleType("config")
    config.scale = 1.0
    return lambda x: x * config.scale, lambda: setattr(config, "scale", 2.0)


def array_element(monkeypatch):
    scales = np.ones(2)
    return lambda x: x * float(scales[0]), lambda: scales.fill(2)


@pytest.mark.parametrize(
    "scenario",
    [
        closure_variable,
        global_of_a_helper,
        nested_container,
        new_key,
        slot,
        class_attribute,
        attribute_that_hides_the_class,
        module_attribute,
        array_element,
    ],
)
def test_a_change_to_python_state_is_seen(scenario, monkeypatch):
    function, edit = scenario(monkeypatch)
    f, x = plait.compile(plait.vmap(plait.grad(function))), plait.ones(1)
    assert f(x).item() == 1
    edit()
    assert f(x).item() == 2


def test_an_attribute_that_the_function_does_not_read_is_ignored():
    state = types.SimpleNamespace(scale=2.0, epochs_done=0)
    f, calls = counted(lambda x: x * state.scale)
    for state.epochs_done in range(3):
        state.scale = float("2")
        assert f(plait.ones(1)).item() == 2
    assert len(calls) == 1


def test_old_variants_are_released():
    state = {}
    f = plait.compile(lambda x: x * state["scale"])
    for state["scale"] in range(10):
        assert f(plait.ones(1)).item() == state["scale"]
    assert f.cache_size <= 4


def test_a_method_sees_its_instance():
    class Model:
        scale = 1.0

        @plait.compile
        def apply(self, x):
            return x * self.scale

    first, second = Model(), Model()
    assert first.apply(plait.ones(1)).item() == 1
    first.scale = 3.0
    assert [model.apply(plait.ones(1)).item() for model in (first, second)] == [3, 1]


def test_an_object_that_holds_its_compiled_method_is_collected():
    settings = Settings()
    settings.compiled = plait.compile(settings.times)
    settings.compiled(plait.ones(1))
    reference = weakref.ref(settings)
    del settings
    gc.collect()
    assert reference() is None


def test_a_compiled_function_can_be_transformed():
    cube = plait.compile(lambda x: x**3)
    assert plait.vmap(plait.grad(cube))(plait.tensor([1.0, 2.0])).tolist() == [3, 12]


def test_a_failed_check_names_the_line_and_writes_nothing():
    @plait.compile
    def f(x, index):
        x.add_(1)
        return x[index]

    x = plait.zeros(2)
    with pytest.raises(IndexError, match=r"test_compile\.py"):
        f(x, plait.tensor([2]))
    assert x.tolist() == [0, 0]


def test_reading_an_argument_and_a_mutable_constant_are_errors():
    with pytest.raises(plait.TraceError, match="compile"):
        plait.compile(lambda x: x.item())(plait.ones(1))
    with pytest.raises(TypeError, match="bytearray"):
        plait.compile(lambda x, data: x)(plait.ones(1), bytearray(1))


def test_trace_and_explain_describe_without_running():
    assert "sin" in plait.trace(plait.sin, plait.ones(2))
    assert plait.explain(plait.sin, plait.ones(2))
    assert plait.trace(plait.eye(2)).item() == 2
