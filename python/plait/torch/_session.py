"""The span of one outermost transform, and the PyTorch tensors that it has met."""

import threading
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch.autograd import forward_ad

from plait import _core, errors
from plait._core import Tensor


class _Running(threading.local):
    session: "Session | None" = None


_running = _Running()


class Session:
    """A context for an outermost transform. Its sources are the tensors from outside: arguments, then captures."""

    def __init__(self, arguments: Sequence[torch.Tensor] = (), watch: _core.Watch | None = None) -> None:
        self.captures = _core.Captures()
        # Only `compile` has these. Any other transform captures its arguments.
        self.watch = watch
        self.arguments = list(arguments)
        self.argument_tensors: list[Tensor] = []
        self.tracks_gradients = torch.is_grad_enabled()
        # Besides the CPU, those that an operator was asked for.
        self.named_devices: set[torch.device] = set()
        # Whether a source got another shape, so that the next call will find things otherwise.
        self.has_resized = False

    def __enter__(self) -> Self:
        self.outer, _running.session = _running.session, self
        self.captures.open()
        # Autocast keeps the casts of weights. Those from outside would go stale, and those from inside have no history.
        torch.clear_autocast_cache()
        return self

    def __exit__(self, *exception: Any) -> None:
        torch.clear_autocast_cache()
        self.captures.close()
        _running.session = self.outer

    @staticmethod
    def current() -> "Session":
        if _running.session is None:
            raise errors.TraceError("PyTorch code is running under a transform of plait; use those of plait.torch")
        return _running.session

    @property
    def sources(self) -> list[torch.Tensor]:
        return self.arguments + self.captures.objects

    @property
    def tensors(self) -> list[Tensor]:
        return self.argument_tensors + self.captures.tensors

    def device(self) -> torch.device | None:
        """Where PyTorch has to run what is recorded. None if the engine does."""
        devices = {source.device for source in self.sources if not source.is_cpu} or self.named_devices
        if len(devices) > 1:
            raise errors.ValueError(f"expected one device besides the CPU, but got {sorted(map(str, devices))}")
        return next((device for device in devices if device.type != "meta"), None)

    def requiring_grad(self) -> list[Tensor]:
        with torch._C.DisableTorchFunction():
            return [tensor for source, tensor in zip(self.sources, self.tensors, strict=True) if source.requires_grad]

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

    def bind_arguments(self, tensors: list[Tensor]) -> None:
        self.argument_tensors = tensors
        for argument, tensor in zip(self.arguments, tensors, strict=True):
            if argument.requires_grad and argument.is_leaf:
                self.captures.add_leaf(tensor)

    def written(self) -> list[int]:
        """The positions of the sources that will be written to."""
        return [position for position, tensor in enumerate(self.tensors) if _core.was_written(tensor)]


def requires_grad(tensor: Tensor) -> bool:
    return _core.requires_grad(tensor) or _core.depends_on(tensor, Session.current().requiring_grad())
