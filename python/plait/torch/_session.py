"""The span of one outermost transform, and the PyTorch tensors that it has met."""

from typing import Self

import torch
from torch.autograd import forward_ad

from plait import _core, errors
from plait._core import Tensor


class Session(_core.Captures):
    """A context for an outermost transform. Its sources are the tensors from outside: arguments, then captures."""

    # Only `compile` has one.
    watch: _core.Watch | None = None
    # Besides the CPU, those that an operator was asked for.
    named_devices: frozenset[torch.device] = frozenset()
    # Whether a source got another shape, so that the next call will find things otherwise.
    has_resized = False
    has_saved_tensors_hooks = False

    @classmethod
    def current(cls) -> Self:
        if not isinstance(session := cls.innermost(), cls):
            raise errors.TraceError("PyTorch code is running under a transform of plait; use those of plait.torch")
        return session

    def device(self) -> torch.device | None:
        """Where PyTorch has to run what is recorded. None if the engine does."""
        if self.is_on_cpu and not self.named_devices:
            return None
        devices = {source.device for source in self.sources if not source.is_cpu} or self.named_devices
        if len(devices) > 1:
            raise errors.ValueError(f"expected one device besides the CPU, but got {sorted(map(str, devices))}")
        return next((device for device in devices if device.type != "meta"), None)

    def tracked(self) -> list[Tensor]:
        """The sources whose derivatives PyTorch's autograd follows, in either mode."""
        tracked = self.requiring_grad() if self.tracks_gradients else []
        if forward_ad._current_level >= 0:
            pairs = zip(self.sources, self.tensors, strict=True)
            tracked += [tensor for source, tensor in pairs if self.may_be_dual(source)]
        return tracked

    def may_be_dual(self, source: torch.Tensor) -> bool:
        """A trace of `compile` serves calls with other tangents."""
        return self.watch is not None or forward_ad.unpack_dual(source).tangent is not None


def requires_grad(tensor: Tensor) -> bool:
    return _core.requires_grad(tensor) or _core.depends_on(tensor, Session.current().requiring_grad())
