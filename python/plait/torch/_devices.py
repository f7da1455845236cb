"""Recordings that PyTorch runs, because their tensors are not on the CPU."""

import functools
from collections.abc import Sequence

import torch

from plait import _core, errors
from plait._core import Graph, Tensor
from plait.torch._fx import to_module, with_inductor
from plait.torch._modes import _C, draw_key
from plait.torch._session import Session
from plait.torch._traced import PLAIN


@functools.lru_cache(maxsize=256)
def _module(graph: Graph, device: torch.device, is_compiled: bool) -> torch.nn.Module:
    module = to_module(graph.for_tensor_library(), device, with_fresh_results=True)
    return with_inductor(module) if is_compiled else module


class Handover:
    """The computation of `outputs`, taken from the engine at the end of the outermost transform."""

    def __init__(self, session: Session, outputs: list[Tensor]) -> None:
        self.device = session.device() or torch.device("cpu")
        self.is_compiled = _core.is_compiling()
        self.graph, self.constants, self.takes_key, self.written = _core.hand_over(session.tensors, outputs)
        self.count = len(outputs)

    def __call__(self, sources: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Computes the outputs from the session's sources, and writes to those."""
        self.require_separate(sources)
        key = [torch.tensor(draw_key())] if self.takes_key else []
        inputs = [x.detach().to(self.device) for x in (*sources, *map(PLAIN.from_tensor, self.constants), *key)]
        with _C._DisableAutocast():
            results = _module(self.graph, self.device, self.is_compiled)(*inputs)
        with torch.no_grad():
            for position, value in zip(self.written, results[self.count :], strict=True):
                sources[position].copy_(value)
        return list(results[: self.count])

    def require_separate(self, sources: Sequence[torch.Tensor]) -> None:
        """The engine sees how tensors overlap only in the CPU's memory."""
        for target in (sources[position] for position in self.written):
            if not target.is_cpu and sum(_C._is_alias_of(target, source) for source in sources) > 1:
                raise errors.NotImplementedError(
                    f"the function writes to a tensor on {target.device} that shares its memory with another that it "
                    "uses; pass a copy of one"
                )
