"""The compositions of transforms that a row goes through, each with what it should give."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

import plait

from . import oracle

BATCH = 5


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable
    """Maps plait tensors to a tuple of them."""
    inputs: tuple
    expected: tuple
    differences: bool = False
    """Whether `expected` comes from differences."""


def pick(items, positions):
    return tuple(items[i] for i in positions)


def restrict(f, tensors, inputs, results):
    """`f` from the inputs to the results at these positions, with the other `tensors` held."""

    def restricted(*xs):
        varied = dict(zip(inputs, xs, strict=True))
        return pick(f(*(varied.get(i, x) for i, x in enumerate(tensors))), results)

    return restricted


def push(f, xs, tangents):
    return plait.jvp(f, tuple(xs), tuple(tangents))[1]


def pull(f, xs, cotangents):
    return plait.vjp(f, *xs)[1](tuple(cotangents))


def like(tensors, *leading):
    return tuple(torch.randn((*leading, *x.shape), dtype=x.dtype) for x in tensors)


@dataclass(frozen=True)
class Derivative:
    """A row's derivatives by the inputs at some positions. Its functions take all the row's tensors, then vectors."""

    subject: object
    inputs: list
    results: list

    def ours(self, mode):
        return self._of(self.subject.ours, mode)

    def theirs(self, mode):
        return self._of(self.subject.theirs, mode)

    def _of(self, function, mode):
        def run(*args):
            count = len(self.subject.samples)
            tensors, vectors = args[:count], args[count:]
            return tuple(
                mode(restrict(function, tensors, self.inputs, self.results), pick(tensors, self.inputs), vectors)
            )

        return run

    def tangents(self, tensors, *leading):
        return like(pick(tensors, self.inputs), *leading)

    def cotangents(self, tensors, *leading):
        return like(pick(self.subject.theirs(*tensors), self.results), *leading)


def value_check(subject, tensors):
    return Check(subject.name, subject.ours, tensors, subject.theirs(*tensors))


def vmap_check(name, ours, theirs, inputs, in_dims, *, differences=False):
    batched = plait.vmap(ours, in_dims=in_dims)
    return Check(f"{name} in_dims={in_dims}", batched, inputs, oracle.loop(theirs, inputs, in_dims), differences)


def vmap_checks(subject, tensors, batches):
    yield vmap_check("vmap", subject.ours, subject.theirs, batches, (0,) * len(tensors))
    for i in range(len(tensors)) if len(tensors) > 1 else ():
        inputs = (*tensors[:i], batches[i].movedim(0, -1).contiguous(), *tensors[i + 1 :])
        in_dims = tuple(-1 if j == i else None for j in range(len(tensors)))
        yield vmap_check("vmap", subject.ours, subject.theirs, inputs, in_dims)


def vjp_check(derivative, tensors):
    inputs = (*tensors, *derivative.cotangents(tensors))
    expected = derivative.theirs(oracle.pull)(*inputs)
    return Check(f"vjp by {derivative.inputs}", derivative.ours(pull), inputs, expected)


def jvp_checks(derivative, tensors):
    """The jvp has to match differences, and to be the adjoint of autograd's vjp."""
    tangents, cotangents = derivative.tangents(tensors), derivative.cotangents(tensors)
    inputs, name = (*tensors, *tangents), f"jvp by {derivative.inputs}"
    if not derivative.subject.row.kink:
        yield Check(name, derivative.ours(push), inputs, derivative.theirs(oracle.push)(*inputs), differences=True)

    def project(*args):
        dots = derivative.ours(push)(*args[: len(inputs)])
        return (oracle.inner_product(dots, args[len(inputs) :]),)

    expected = oracle.inner_product(derivative.theirs(oracle.pull)(*tensors, *cotangents), tangents)
    if expected.isfinite() and all(u.real.dtype == expected.dtype for u in (*tangents, *cotangents)):
        yield Check(f"{name}, as an adjoint", project, (*inputs, *cotangents), (expected,))


def batched_derivative_checks(derivative, tensors, batches):
    ours, theirs = derivative.ours(pull), derivative.theirs(oracle.pull)
    cotangents = derivative.cotangents(tensors, BATCH)
    every, held = (0,) * len(tensors), (None,) * len(tensors)
    yield vmap_check("vmap of vjp", ours, theirs, (*batches, *cotangents), (*every, *(0 for _ in cotangents)))
    yield vmap_check("vmap of vjp", ours, theirs, (*tensors, *cotangents), (*held, *(0 for _ in cotangents)))
    if not derivative.subject.row.kink:
        ours, theirs = derivative.ours(push), derivative.theirs(oracle.push)
        inputs = (*batches, *derivative.tangents(tensors, BATCH))
        yield vmap_check("vmap of jvp", ours, theirs, inputs, (0,) * len(inputs), differences=True)


def second_order_checks(derivative, tensors):
    """The outer transform differentiates by the inner one's vector too. Hessians are symmetric, so that
    three of the four pairs hold the same product."""
    v, w, u = derivative.tangents(tensors), derivative.tangents(tensors), derivative.cotangents(tensors)
    f = restrict(derivative.subject.theirs, tensors, derivative.inputs, derivative.results)
    xs = pick(tensors, derivative.inputs)
    jw, uj, uhw = oracle.push(f, xs, w), oracle.pull(f, xs, u), oracle.hessian_product(f, xs, u, w)

    def check(name, outer, inner, inner_vector, outer_vector, expected):
        def both(f, xs, vectors):
            first_order = lambda *args: tuple(inner(f, args[: len(xs)], args[len(xs) :]))
            return outer(first_order, (*xs, *vectors[: len(inner_vector)]), vectors[len(inner_vector) :])

        inputs = (*tensors, *inner_vector, *outer_vector)
        return Check(name, derivative.ours(both), inputs, expected, differences=True)

    yield check("jvp of jvp", push, push, w, (*v, *w), oracle.add(oracle.push_twice(f, xs, w, v), jw))
    yield check("jvp of vjp", push, pull, u, (*w, *u), oracle.add(uhw, uj))
    yield check("vjp of jvp", pull, push, w, u, (*uhw, *uj))
    yield check("vjp of vjp", pull, pull, u, w, (*uhw, *jw))


def checks_in(subject, dtype):
    """Everything in double precision; in other dtypes, values and gradients."""
    row, tensors = subject.row, subject.draw(dtype)
    yield value_check(subject, tensors)

    inputs, results = subject.differentiable(tensors)
    derivative = Derivative(subject, inputs, results)
    if results:
        yield vjp_check(derivative, tensors)
    if dtype not in (torch.float64, torch.complex128) or row.brief or not tensors:
        return

    batches = subject.draw_batch(BATCH, dtype)
    if not row.reads_data:
        yield from vmap_checks(subject, tensors, batches)
    # Differences need double precision throughout.
    narrow = any(x.real.dtype != torch.float64 for x in (*pick(tensors, inputs), *derivative.cotangents(tensors)))
    if not results or narrow:
        return
    yield from jvp_checks(derivative, tensors)
    for alone in [Derivative(subject, [i], results) for i in inputs if len(inputs) > 1]:
        yield vjp_check(alone, tensors)
        yield from jvp_checks(alone, tensors)
    if not row.reads_data:
        yield from batched_derivative_checks(derivative, tensors, batches)
    if not row.kink:
        yield from second_order_checks(derivative, tensors)


def values_and_gradients(subject, dtype):
    """Ours and PyTorch's. The values serve as the cotangents."""
    derivative = Derivative(subject, *subject.differentiable(subject.draw(dtype)))

    def joined(function, gradients):
        def run(*tensors):
            values = function(*tensors)
            return (*values, *gradients(*tensors, *pick(values, derivative.results))) if derivative.results else values

        return run

    return joined(subject.ours, derivative.ours(pull)), joined(subject.theirs, derivative.theirs(oracle.pull))
