"""Meta tensors and `eval_shape`."""

import pytest
import torch

import plait
import plait.torch as func
from plait import Symbol


def shape_of(x):
    return tuple(map(str, x.shape))


def test_operators_and_transforms_keep_tensors_meta():
    x = plait.meta((10**6, 10**6))
    y = (x @ x.T).sum(0)[::2].to(plait.float64)
    assert (y.is_meta, y.shape, y.dtype) == (True, (500_000,), plait.float64)
    assert plait.grad(lambda x: x.sum())(x).is_meta
    assert plait.vjp(plait.sin, x)[1](x)[0].is_meta
    assert x[0].add_(1).is_meta
    assert repr(plait.meta(("n", 3))) == "tensor(meta f32[n,3])"


def test_a_meta_tensor_has_no_elements():
    with pytest.raises(plait.TraceError, match="meta tensor"):
        plait.meta(()).item()
    target = plait.zeros(3)
    with pytest.raises(plait.TraceError, match="meta tensor"):
        target.copy_(plait.meta((3,)))
    assert target.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("shape", "error"), [((-1,), plait.ShapeError), ((1.5,), plait.TypeError), (3, plait.TypeError)]
)
def test_meta_checks_its_shape(shape, error):
    with pytest.raises(error, match="meta"):
        plait.meta(shape)


def test_eval_shape_of_a_composition():
    loss = lambda w, x: plait.tanh(x @ w["a"]).sum() + plait.zeros(10**6, 10**6).sum()
    grads = plait.eval_shape(
        plait.vmap(plait.grad(loss), (None, 0)), {"a": plait.ones(3, 4)}, plait.meta(("n", "t", 3))
    )
    assert shape_of(grads["a"]) == ("n", "3", "4")


def test_eval_shape_computes_with_symbols():
    def f(x, image):
        joined = plait.cat([x, x[1:]]).reshape(-1, 2)
        return joined, plait.max_pool2d(plait.pad(image, (1, 1, 1, 1)), 2)

    joined, pooled = plait.eval_shape(f, plait.meta((Symbol("n", min=1), 4)), plait.meta((1, "h", 6)))
    assert shape_of(joined) == ("4*n-2", "2")
    assert shape_of(pooled) == ("1", "(h//2)+1", "4")


def test_eval_shape_raises_argument_errors_and_writes_nothing():
    with pytest.raises(plait.ShapeError, match="matmul"):
        plait.eval_shape(plait.matmul, plait.meta((2, 3)), plait.meta((4, 5)))
    with pytest.raises(plait.TraceError, match=r"add: .* do not settle whether"):
        plait.eval_shape(plait.add, plait.meta(("n",)), plait.meta(("m",)))
    argument, captured = plait.zeros(2), plait.zeros(2)
    plait.eval_shape(lambda x: (x.add_(1), captured.add_(1)), argument)
    assert argument.tolist() == captured.tolist() == [0, 0]


def test_eval_shape_of_a_pytorch_model_of_100_gigabytes():
    with torch.device("meta"):
        model = torch.nn.Sequential(*(torch.nn.Linear(50_000, 50_000) for _ in range(10)))
    params = dict(model.named_parameters())
    per_example = func.vmap(func.grad(lambda p, x: func.functional_call(model, p, x).square().sum()), (None, 0))

    for grads in (
        per_example(params, torch.empty(7, 50_000, device="meta")),
        func.eval_shape(per_example, params, torch.zeros(7, 50_000)),
    ):
        assert (grads["9.weight"].shape, grads["9.weight"].is_meta) == ((7, 50_000, 50_000), True)
    y = func.eval_shape(model, func.meta(("n", 50_000)))
    assert isinstance(y.shape[0], torch.SymInt)
    assert (shape_of(torch.cat([y, y])), y.dtype) == (("2*n", "50000"), torch.float32)
