"""A physics-informed network for Poisson's equation on the unit square, with u = 0 on the boundary."""

import torch
from torch import Tensor, nn

import plait.torch as func

Params = dict[str, Tensor]


def exact(x: Tensor) -> Tensor:
    return torch.sin(torch.pi * x).prod(-1)


def source(x: Tensor) -> Tensor:
    """The Laplacian of the exact solution."""
    return -2 * torch.pi**2 * exact(x)


def main(points: int = 256, steps: int = 2000) -> None:
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)).double()
    params = dict(model.named_parameters())

    def solution(params: Params, x: Tensor) -> Tensor:
        return func.functional_call(model, params, x)[..., 0] * (4 * x * (1 - x)).prod(-1)

    def loss(params: Params, xs: Tensor) -> Tensor:
        laplacians = func.vmap(func.laplacian(lambda x: solution(params, x)))(xs)
        return (laplacians - source(xs)).square().mean()

    def by_autograd(xs: Tensor) -> Tensor:
        (slopes,) = torch.autograd.grad(solution(params, xs).sum(), xs, create_graph=True)
        laplacians = sum(torch.autograd.grad(slopes[:, i].sum(), xs, create_graph=True)[0][:, i] for i in range(2))
        return (laplacians - source(xs)).square().mean()

    loss_gradients = func.compile(func.grad(loss))
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for step in range(steps):
        xs = torch.rand(points, 2, dtype=torch.float64)
        with torch.no_grad():
            gradients = loss_gradients(params, xs)
        if step % 500 == 0:
            expected = torch.autograd.grad(by_autograd(xs.clone().requires_grad_()), params)
            torch.testing.assert_close(gradients, dict(expected))
            print(f"step {step}: largest error {(solution(params, xs) - exact(xs)).abs().max():.4f}")
        for name, param in params.items():
            param.grad = gradients[name]
        optimizer.step()


if __name__ == "__main__":
    main()
