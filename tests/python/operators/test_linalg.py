"""What linear algebra promises beyond its values and derivatives at ordinary matrices."""

import itertools
import math

import numpy as np
import pytest
import torch

import plait
import plait.torch as func

# The last two are beyond the smallest batch that is unrolled, and the largest matrix that is not left to LAPACK.
each_size = pytest.mark.parametrize(("batch", "n"), [(4, 3), (70, 3), (4, 20)])


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def definite(*shape):
    a = randn(*shape)
    return a @ a.mT + torch.eye(shape[-1])


def leibniz(a):
    """The determinant as a polynomial, which autograd differentiates exactly."""
    total = 0
    for order in itertools.permutations(range(len(a))):
        inversions = sum(x > y for x, y in itertools.combinations(order, 2))
        total = total + (-1) ** inversions * math.prod(a[i, j] for i, j in enumerate(order))
    return total


def autograd_jacobian(f):
    return lambda a: torch.autograd.functional.jacobian(f, a)


def test_solve_and_its_derivatives_share_one_factorization():
    def loss(a, b):
        return plait.linalg.solve(a, b).sin().sum()

    a, b = plait.tensor(np.eye(3)), plait.tensor(np.ones(3))
    for derivative in (plait.grad(loss, (0, 1)), plait.hessian(loss), plait.jacrev(plait.jacrev(loss))):
        assert plait.trace(derivative, a, b).count("= lu(") == 1


def test_determinants_and_solve_share_one_factorization():
    def loss(a):
        return plait.linalg.det(a) + plait.logdet(a) + plait.linalg.slogdet(a)[1] + plait.linalg.inv(a).sum()

    assert plait.explain(plait.grad_and_value(loss), plait.tensor(np.eye(3))).count("call lu") == 1


@pytest.mark.parametrize("rank", range(5))
def test_det_has_its_derivatives_at_every_rank(rank):
    exact = torch.randint(-3, 4, (4, rank)).double() @ torch.randint(-3, 4, (rank, 4)).double()
    rounded = randn(4, rank) @ randn(rank, 4)
    for a in (exact, rounded):
        first = autograd_jacobian(leibniz)(a)
        second = torch.autograd.functional.hessian(leibniz, a)
        for inner in (func.jacrev, func.jacfwd):
            torch.testing.assert_close(inner(torch.linalg.det)(a), first)
            for outer in (func.jacrev, func.jacfwd):
                torch.testing.assert_close(outer(inner(torch.linalg.det))(a), second)


def test_det_has_its_third_derivative_at_a_singular_matrix():
    a = torch.arange(16.0, dtype=torch.float64).view(4, 4)
    u, v = randn(2, 4, 4)
    x = a.clone().requires_grad_()
    expected = leibniz(x)
    for direction in (None, u, v):
        (expected,) = torch.autograd.grad(expected, x, direction, create_graph=True)
    third = func.jacrev(func.hessian(torch.linalg.det))(a)
    torch.testing.assert_close((third * u).sum((-2, -1)).mul(v).sum((-2, -1)), expected)


def test_det_of_a_long_jordan_block_has_one_cofactor():
    expected = torch.zeros(30, 30)
    expected[-1, 0] = -1
    assert func.grad(torch.linalg.det)(torch.ones(29).diag(1)).equal(expected)


@each_size
@pytest.mark.parametrize("operator", [torch.linalg.inv, torch.linalg.cholesky, torch.linalg.lu_factor])
def test_a_failure_gives_the_first_batch_index(finish, batch, n, operator):
    a = definite(2, batch, n, n)
    a[1, 2:, -1] = 0
    for run in (func.vmap(operator), func.vmap(func.vmap(operator))):
        with pytest.raises(torch.linalg.LinAlgError, match=rf"batch.* {n} .*position \[1, 2\]"):
            finish(run)(a)


@each_size
@pytest.mark.parametrize("operator", [torch.linalg.inv_ex, torch.linalg.cholesky_ex, torch.linalg.lu_factor_ex])
def test_ex_forms_return_info_and_solve_the_other_matrices(finish, batch, n, operator):
    a = definite(batch, n, n)
    a[1, -1] = 0
    a[2] = 0
    got, expected = finish(func.vmap(operator))(a), operator(a)
    assert got[-1].equal(expected.info)
    torch.testing.assert_close(got[0][expected.info == 0], expected[0][expected.info == 0])


@each_size
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_matrix_that_is_not_finite_spoils_no_other(batch, n, bad):
    def results(a):
        factors = (torch.linalg.qr(a).R.abs(), torch.linalg.inv_ex(a)[0], torch.linalg.cholesky_ex(a).L)
        return torch.linalg.det(a), torch.linalg.matrix_exp(a / 100), *factors

    a = definite(batch, n, n)
    a[0] = bad
    for got, expected in zip(func.compile(func.vmap(results))(a), results(a[1:]), strict=True):
        assert not got[0].isfinite().all()
        torch.testing.assert_close(got[1:], expected)


def test_a_discarded_singular_matrix_puts_no_nan_into_the_gradient():
    def loss(a):
        inverse, info = torch.linalg.inv_ex(a)
        return torch.where(info == 0, inverse.sum((1, 2)), 0).sum()

    a = torch.stack([torch.zeros(2, 2), torch.eye(2)])
    assert func.grad(loss)(a).equal(torch.stack([torch.zeros(2, 2), -torch.ones(2, 2)]))


def test_values_have_derivatives_where_they_repeat_but_vectors_do_not():
    identity = torch.eye(3, dtype=torch.float64)
    torch.testing.assert_close(func.grad(lambda a: torch.linalg.eigh(a)[0].sum())(identity), identity)
    torch.testing.assert_close(func.grad(lambda a: torch.linalg.svd(a).S.sum())(identity), identity)
    torch.testing.assert_close(func.grad(lambda a: torch.linalg.pinv(a).trace())(identity), -identity)
    assert not func.grad(lambda a: torch.linalg.eigh(a)[1].sum())(identity).isfinite().all()


@pytest.mark.parametrize("operator", [torch.linalg.svd, torch.linalg.qr])
def test_a_completed_basis_has_the_derivative_of_its_span(operator):
    def projector(a):
        rest = (operator(a) if operator is torch.linalg.svd else operator(a, "complete"))[0][:, 2:]
        return rest @ rest.mT

    a = randn(5, 2)
    expected = autograd_jacobian(lambda a: torch.eye(5) - a @ torch.linalg.pinv(a))(a)
    torch.testing.assert_close(func.jacrev(projector)(a), expected)


def test_a_shared_matrix_is_factored_once_for_a_batch_of_right_hand_sides():
    graph = plait.trace(
        plait.vmap(plait.linalg.solve, (None, 0)), plait.tensor(np.eye(3)), plait.tensor(np.ones((7, 3)))
    )
    assert "[7,3,3]" not in graph


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_unrolled_gradients_agree_with_lapack(dtype):
    def loss(a, y):
        whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(a @ a.mT), y[:, None], upper=False)
        return y @ torch.linalg.solve(a, y) + torch.linalg.slogdet(a)[1] + torch.linalg.det(a) + whitened.square().sum()

    a, y = (
        torch.linalg.qr(randn(70, 3, 3, dtype=dtype)).Q + randn(70, 3, 3, dtype=dtype) / 10,
        randn(70, 3, dtype=dtype),
    )
    got = func.compile(func.vmap(func.grad(loss, (0, 1))))(a, y)
    a.requires_grad_(), y.requires_grad_()
    expected = torch.autograd.grad(sum(map(loss, a, y)), (a, y))
    torch.testing.assert_close(got, expected, rtol=500 * torch.finfo(dtype).eps, atol=500 * torch.finfo(dtype).eps)


def test_a_batch_of_small_hessians_calls_no_library():
    def energy(a):
        return plait.linalg.det(a).square() + plait.linalg.slogdet(a)[1] + plait.linalg.inv_ex(a)[0].sum()

    def reference(a):
        return leibniz(a).square() + leibniz(a).abs().log() + a.inverse().sum()

    a = torch.eye(3) + randn(70, 3, 3) / 5
    hessians = plait.vmap(plait.hessian(energy))
    assert "call " not in plait.explain(hessians, plait.tensor(a.numpy()))
    got = plait.compile(hessians)(plait.tensor(a.numpy())).numpy()
    np.testing.assert_allclose(got[-1], torch.autograd.functional.hessian(reference, a[-1]))


def test_results_do_not_depend_on_the_thread_count():
    a = plait.tensor(randn(6, 150, 150).numpy())
    large = plait.tensor(randn(300, 300).numpy())
    signal = plait.tensor(randn(3 << 15).numpy())
    usual = plait.get_num_threads()
    results = []
    try:
        for count in (1, 3):
            plait.set_num_threads(count)
            batched = plait.linalg.inv(a), plait.linalg.svdvals(a)
            divided = plait.linalg.inv(large), *plait.linalg.qr(large), plait.fft.rfft(signal)
            results.append([each.numpy() for each in batched + divided])
    finally:
        plait.set_num_threads(usual)
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("shape", [(300, 300), (410, 290), (290, 410), (50, 130), (20, 30)])
def test_factorizations_by_panels_are_lapacks(shape, dtype):
    a = randn(*shape, dtype=dtype)
    gram = a @ a.mH + torch.eye(len(a))
    for name, x, options in [
        ("lu_factor", a, {}),
        ("qr", a, {}),
        ("qr", a, {"mode": "complete"}),
        ("cholesky_ex", gram, {}),
        ("inv_ex", gram, {}),
    ]:
        got = getattr(plait.linalg, name)(plait.from_dlpack(x), **options)
        torch.testing.assert_close(tuple(map(torch.from_dlpack, got)), tuple(getattr(torch.linalg, name)(x, **options)))


def test_a_large_exponential_is_pytorchs():
    a = randn(150, 150) / 9
    torch.testing.assert_close(torch.from_dlpack(plait.matrix_exp(plait.from_dlpack(a))), a.matrix_exp())


@pytest.mark.parametrize(("name", "primitive"), [("eigvalsh", "eigh"), ("svdvals", "svd")])
def test_values_and_their_gradient_share_one_decomposition(name, primitive):
    gradient = func.grad(lambda a: getattr(torch.linalg, name)(a).sin().sum())
    assert func.explain(gradient, randn(5, 5)).count(f"call {primitive}") == 1


def test_a_large_cholesky_factorization_tells_where_it_failed():
    a = plait.eye(300)
    a[200, 200] = -1
    assert plait.linalg.cholesky_ex(a).info.item() == 201


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("shape", [(20, 13), (13, 20)])
def test_least_squares_hold_on_both_sides_of_full_rank(finish, shape, dtype):
    def solve(a, b):
        solution, _, rank, _ = torch.linalg.lstsq(a, b, driver="gelsd")
        return solution, rank

    def size(a):
        return torch.linalg.pinv(a).abs().square().sum()

    full, b = randn(*shape, dtype=dtype), randn(shape[0], 2, dtype=dtype)
    deficient = full[:, :5] @ full[:5]
    for a in (full, deficient):
        torch.testing.assert_close(finish(func.functionalize(solve))(a, b), solve(a, b))
        leaf = a.clone().requires_grad_()
        torch.testing.assert_close(finish(func.grad(size))(a), torch.autograd.grad(size(leaf), leaf)[0])
    both = torch.stack([full, deficient])
    torch.testing.assert_close(finish(func.vmap(torch.linalg.pinv))(both), torch.linalg.pinv(both))
