"""Sparse tensors that a function captures, against their dense forms under PyTorch's autograd."""

import pytest
import torch
import torch.nn.functional as F

import plait.torch as func
from pytorch.oracles import close, jacobian, loop

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

USES = {
    "matmul": lambda a, x: a @ x,
    "mv": lambda a, x: a.mv(x[:, 0]),
    "on the right": lambda a, x: x[:3].T @ a,
    "transposed": lambda a, x: a.t() @ x[:3],
    "sparse.mm": lambda a, x: torch.sparse.mm(a, x),
    "addmm": lambda a, x: torch.addmm(x[:3], a, x, beta=2, alpha=3),
    "linear": lambda a, x: F.linear(x.T, a, x[:3, 0]),
    "sum of both": lambda a, x: x[:, 0].expand(3, 4) + a,
    "to_dense": lambda a, x: (2 * a).to_dense() @ x,
}


def matrix():
    """One position is named twice, and one row is empty."""
    return torch.sparse_coo_tensor([[2, 0, 0, 2], [1, 3, 0, 1]], torch.randn(4), (3, 4), check_invariants=True)


@pytest.mark.parametrize("layout", [torch.clone, torch.Tensor.to_sparse_csr])
@pytest.mark.parametrize("name", USES)
def test_per_example_gradients_through_a_sparse_matrix(name, layout, finish):
    a, xs = layout(matrix()), torch.randn(5, 4, 2)
    loss = lambda a: lambda x: USES[name](a, x).sin().sum()
    close(finish(func.vmap(func.grad(loss(a))))(xs), loop(lambda x: jacobian(loss(a.to_dense()), x), xs))


def test_a_product_does_not_make_the_matrix_dense():
    n = 1_000_000
    a = torch.sparse_coo_tensor([[0, n - 1], [n - 1, 5]], [2.0, 3.0], (n, n), check_invariants=True)
    gradient = func.grad(lambda x: (a @ x).sum())(torch.ones(n))
    assert gradient.nonzero().flatten().tolist() == [5, n - 1] and gradient[[5, -1]].tolist() == [3, 2]


def test_compile_sees_a_sparse_tensor_change():
    a, x = matrix(), torch.randn(4)
    compiled = func.compile(lambda x: a @ x)
    compiled(x)
    for written in (a, a._values()):
        written.mul_(2)
        close(compiled(x), a.to_dense() @ x)


def test_backward_reaches_the_values_of_a_sparse_tensor():
    values, xs = torch.randn(2, requires_grad=True), torch.randn(5, 4)
    a = torch.sparse_coo_tensor([[0, 2], [1, 3]], values, (3, 4), check_invariants=True)
    func.vmap(lambda x: a @ x)(xs).sum().backward()
    close(values.grad, xs.sum(0)[[1, 3]])


def test_misuses_of_a_sparse_tensor():
    a = matrix()
    with pytest.raises(NotImplementedError, match="cannot be written"):
        func.grad(lambda x: a.mul_(2).sum() * x)(torch.ones(()))
    with pytest.raises(ValueError, match=r"\[3, 4\] and \[5\]"):
        func.grad(lambda x: (a @ x).sum())(torch.ones(5))
    with pytest.raises(TypeError, match="one dtype"):
        func.grad(lambda x: a.mv(x).sum())(torch.ones(4).float())
