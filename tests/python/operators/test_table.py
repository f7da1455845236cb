"""Runs every row of the operator table, and requires a row for every operator."""

import importlib
import pkgutil
import re
import zlib
from dataclasses import replace

import pytest
import torch

import plait

from . import oracle, rows
from .compositions import BATCH, checks_in, value_check, values_and_gradients
from .subject import Subject, dtype_name, mismatch, to_plait, to_torch
from .table import N, Sample


def with_a_full_row_each(rows):
    """An operator's first row gets every check, unless another does. ATen's forms only call other operators."""
    covered = {row.name for row in rows if not (row.brief or row.error)}
    for row in rows:
        is_needed = not (row.error or row.name in covered or row.name.startswith("aten."))
        covered |= {row.name} if is_needed else set()
        yield replace(row, brief=False) if is_needed else row


FAMILIES = {
    module.name: importlib.import_module(f"{rows.__name__}.{module.name}")
    for module in pkgutil.iter_modules(rows.__path__)
}
TABLE = {name: list(with_a_full_row_each(family.ROWS)) for name, family in FAMILIES.items()}
ROWS = [row for family in TABLE.values() for row in family]
OPERATORS = {operator.name for operator in plait._core.operators()}


def each_row(wanted):
    """Parametrizes by the wanted rows. Select them with `-k FAMILY` or `-k NAME`."""
    chosen = [(name, row) for name, family in TABLE.items() for row in family if wanted(row)]
    return pytest.mark.parametrize("row", [pytest.param(row, id=f"{name}-{row.name}-") for name, row in chosen])


@pytest.fixture(autouse=True)
def seed(request):
    """A row's samples depend on nothing but its operator."""
    if "row" in request.fixturenames:
        torch.manual_seed(zlib.crc32(request.getfixturevalue("row").name.encode()))


def problem(results, expected, *, differences=False):
    tensors = [to_torch(y) if isinstance(y, plait.Tensor) else torch.as_tensor(y) for y in results]
    return mismatch(tensors, expected, differences=differences)


def other_forms(row):
    """The row under its aliases, and as an in-place operator where the result fits its first tensor."""
    if row.call or row.reference:
        return []
    forms = [Subject(row, alias) for alias in row.aliases]
    subject = Subject(row)
    tensors = subject.draw(torch.float64)
    results = subject.theirs(*tensors)
    target = tensors[0] if row.args and isinstance(row.args[0], Sample) and len(results) == 1 else None
    if target is not None and results[0].shape == target.shape and results[0].dtype in (target.dtype, torch.bool):
        in_place = [f"{name}_" for name in (row.name, *row.aliases)]
        forms += [Subject(row, name) for name in in_place if name in OPERATORS and oracle.has_operator(name)]
    return forms


@each_row(lambda row: not row.error)
def test_transforms(row):
    dtypes = (torch.float64, *row.dtypes)
    checks = [(dtype_name(dtype), check) for dtype in dtypes for check in checks_in(Subject(row), dtype)]
    # Checks share their tensors, so that the compiler merges their common parts.
    tensors = {id(x): x for _, check in checks for x in check.inputs}

    def run_all(*inputs):
        by_id = dict(zip(tensors, inputs, strict=True))
        return [tuple(check.run(*(by_id[id(x)] for x in check.inputs))) for _, check in checks]

    inputs = [to_plait(x) for x in tensors.values()]
    modes = {"eager": run_all} if row.reads_data else {"eager": run_all, "compiled": plait.compile(run_all)}
    for mode, run in modes.items():
        problems = [
            f"{mode} {check.name} in {dtype}: {found}"
            for (dtype, check), results in zip(checks, run(*inputs), strict=True)
            if (found := problem(results, check.expected, differences=check.differences))
        ]
        assert not problems, "\n".join(problems)

    for form in other_forms(row):
        check = value_check(form, form.draw(torch.float64))
        assert not problem(check.run(*map(to_plait, check.inputs)), check.expected), form.name


@each_row(lambda row: not row.error)
def test_repeated_eager_calls(row):
    """The third call may run a program that was kept from the second, on other elements."""
    subject = Subject(row)
    for _ in range(3):
        check = value_check(subject, subject.draw(torch.float64))
        assert not problem(check.run(*map(to_plait, check.inputs)), check.expected)


@each_row(lambda row: not (row.error or row.static or row.reads_data) and Subject(row).samples)
def test_symbolic_sizes(row):
    """One trace of the batched values and gradients, with the batch and `N` as symbols, serves two sizes."""
    subject = Subject(row)
    ours, theirs = values_and_gradients(subject, torch.float64)
    traces = []

    def traced(*batches):
        traces.append(None)
        return plait.vmap(ours)(*batches)

    compiled = plait.compile(traced, dynamic_shapes=subject.dynamic_shapes())
    for size, n in zip((BATCH, 2), row.sizes, strict=True):
        batches = subject.draw_batch(size, torch.float64, n)
        assert not problem(compiled(*map(to_plait, batches)), oracle.loop(theirs, batches, [0] * len(batches)))
    assert len(traces) == 1


@each_row(lambda row: not (row.error or row.reads_data or row.static or row.brief) and Subject(row).samples)
def test_shapes_at_zero_and_one(row):
    """A symbolic trace gives, at the sizes 0 and 1, what a run at those sizes does, and raises what it does."""
    subject = Subject(row)
    ours = plait.vmap(values_and_gradients(subject, torch.float64)[0])
    compiled = plait.compile(ours, dynamic_shapes=subject.dynamic_shapes())
    batches = subject.draw_batch(2, torch.float64)
    compiled(*(to_plait(x[:0]) for x in batches))
    for size, n in (1, 1), (2, 0):
        keys = [(slice(size), *(slice(n if extent == N else None) for extent in s.shape)) for s in subject.samples]
        inputs = [to_plait(x[key].contiguous()) for x, key in zip(batches, keys, strict=True)]
        try:
            expected = ours(*inputs)
        except plait.Error as error:
            with pytest.raises(type(error)):
                compiled(*inputs)
        else:
            assert not problem(compiled(*inputs), tuple(map(to_torch, expected)))


@each_row(lambda row: row.error)
def test_invalid_arguments(row):
    subject = Subject(row)
    kind, _, pattern = row.error.partition(": ")
    inputs = [to_plait(x) for x in subject.draw(torch.float64)]
    for run in [subject.ours] if row.reads_data else [subject.ours, plait.compile(subject.ours)]:
        with pytest.raises(Exception, match=pattern) as raised:
            run(*inputs)
        assert raised.type.__name__ == kind
        assert row.call or re.search(re.escape(row.name.rpartition(".")[2]), str(raised.value))


def test_every_operator_has_a_row():
    tested = {name for row in ROWS if not row.error for name in (row.name, *row.aliases)}
    exempt = {name for family in FAMILIES.values() for name in getattr(family, "EXEMPT", {})}
    missing = OPERATORS - tested - exempt
    missing -= {form.name for row in ROWS if not row.error and row.name + "_" in OPERATORS for form in other_forms(row)}
    assert not missing, f"add a row, or a reason to EXEMPT, for {sorted(missing)}"
    assert not exempt - OPERATORS
