"""PyTorch's default generator, which the function may seed, save or restore between two draws.

While a function is traced for later calls, the generator's numbers are left alone, but its record of the initial seed
counts the draws. A saved state carries that count along, and `manual_seed` overwrites it.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

import torch

from plait import _core
from plait.torch._modes import draw_key, plain_pytorch

_FIRST_COUNT = 0x706C_6169_0000_0000
_COUNTS = range(_FIRST_COUNT, _FIRST_COUNT + 2**32)


def _set_initial_seed(seed: int) -> None:
    with plain_pytorch():
        state = torch.get_rng_state()
        state.numpy()[:8].view("uint64")[0] = seed
        torch.set_rng_state(state)


class _Following(threading.local):
    is_on = False


_following = _Following()
_lock = threading.Lock()
# The initial seed that the first of the running traces found, and one more entry for each that has joined it.
_seeds: list[int] = []


def _end_other_threads_traces() -> None:
    """A forked child does not have the threads that would."""
    if _seeds and not _following.is_on:
        _set_initial_seed(_seeds[0])
        _seeds.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_end_other_threads_traces)


class Seeding:
    """What a traced function did to the generator."""

    final_state: torch.Tensor | None = None

    def repeat(self) -> None:
        if self.final_state is not None:
            torch.set_rng_state(self.final_state)


@contextlib.contextmanager
def following_generator() -> Iterator[Seeding]:
    """A context for tracing. It leaves the generator's numbers as they were."""
    seeding = Seeding()
    with _lock:
        start = torch.get_rng_state()
        _seeds.append(torch.initial_seed())
        if len(_seeds) == 1:
            _set_initial_seed(_FIRST_COUNT)
    outer, _following.is_on = _following.is_on, True
    try:
        yield seeding
    finally:
        _following.is_on = outer
        with _lock:
            if torch.initial_seed() not in _COUNTS:
                seeding.final_state = torch.get_rng_state()
                torch.set_rng_state(start)
            seed = _seeds.pop()
            if not _seeds:
                _set_initial_seed(seed)


def is_state_fixed() -> bool:
    """Whether the generator's present state is the one that every call of the function would see here."""
    return not _core.is_compiling() or (_following.is_on and torch.initial_seed() not in _COUNTS)


def next_draw() -> tuple[int, bool]:
    """The key of one of the engine's draws; or a number, and True, if that counts from the key of each call."""
    if is_state_fixed():
        return draw_key(), False
    if not _following.is_on:
        return draw_key(), True
    count = torch.initial_seed()
    _set_initial_seed(count + 1)
    return count - _FIRST_COUNT, True
