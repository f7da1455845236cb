"""DP-SGD with each batch sharded among processes, checked against the same training in one process.

torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 examples/pytorch/sharded_dpsgd.py

The seeds are fixed so that the two can be compared. Private training needs secret noise and an accountant.
"""

from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import cross_entropy

import plait.torch as func

STEPS, BATCH, RATE, CLIP, NOISE = 20, 64, 0.5, 1.0, 1.0
Params = dict[str, Tensor]


def train(model: nn.Module, xs: Tensor, ys: Tensor, shard: slice, add_up: Callable[[Tensor], object]) -> Params:
    """Trains on `shard` of each batch. `add_up` replaces a tensor by its sum over all the shards."""

    def loss(params: Params, x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(func.functional_call(model, params, x), y)

    @func.compile
    def clipped_sum(params: Params, xs: Tensor, ys: Tensor) -> Params:
        gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))(params, xs, ys)
        norms = sum(gradient.flatten(1).square().sum(1) for gradient in gradients.values()).sqrt()
        factors = (CLIP / norms).clamp(max=1)
        return {name: torch.einsum("b,b...->...", factors, gradient) for name, gradient in gradients.items()}

    params = {name: param.detach().clone() for name, param in model.named_parameters()}
    # Every process draws the same batches and the same noise, so the noise is added once and the copies stay equal.
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        batch = torch.randperm(len(xs), generator=generator)[:BATCH][shard]
        for name, total in clipped_sum(params, xs[batch], ys[batch]).items():
            add_up(total)
            noise = torch.randn(total.shape, dtype=total.dtype, generator=generator)
            params[name] -= RATE * (total + NOISE * CLIP * noise) / BATCH
    return params


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2)).double()
    xs = torch.randn(1024, 8, dtype=torch.float64)
    ys = (xs.sum(1) > 0).long()

    distributed.init_process_group("gloo")
    rank, processes = distributed.get_rank(), distributed.get_world_size()
    params = train(model, xs, ys, slice(rank, None, processes), distributed.all_reduce)
    distributed.destroy_process_group()

    torch.testing.assert_close(params, train(model, xs, ys, slice(None), lambda total: None))
    if rank == 0:
        accuracy = (func.functional_call(model, params, xs).argmax(1) == ys).double().mean()
        print(f"{processes} processes trained the same model as one: {accuracy:.1%} right")


if __name__ == "__main__":
    main()
