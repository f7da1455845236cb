"""Model-agnostic meta-learning (Finn et al., 2017): learn weights from which one step fits any sine wave."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

import plait.torch as func

INNER_RATE = 0.01
Params = dict[str, Tensor]


def draw_tasks(count: int, shots: int = 10) -> tuple[Tensor, Tensor]:
    """For each of `count` waves, points to adapt on and points to be tested on."""
    amplitude, phase = torch.rand(2, count, 1, 1, 1, dtype=torch.float64)
    xs = 10 * torch.rand(count, 2, shots, 1, dtype=torch.float64) - 5
    return xs, (0.1 + 4.9 * amplitude) * torch.sin(xs + torch.pi * phase)


def main(tasks: int = 25, steps: int = 2000) -> None:
    model = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1)).double()
    params = dict(model.named_parameters())

    def error(params: Params, x: Tensor, y: Tensor) -> Tensor:
        return mse_loss(func.functional_call(model, params, x), y)

    def stepped(params: Params, gradients: Params) -> Params:
        return {name: param - INNER_RATE * gradients[name] for name, param in params.items()}

    def adapted_error(params: Params, x: Tensor, y: Tensor) -> Tensor:
        return error(stepped(params, func.grad(error)(params, x[0], y[0])), x[1], y[1])

    def meta_loss(params: Params, xs: Tensor, ys: Tensor) -> Tensor:
        return func.vmap(adapted_error, in_dims=(None, 0, 0))(params, xs, ys).mean()

    def by_autograd(x: Tensor, y: Tensor) -> Tensor:
        gradients = torch.autograd.grad(error(params, x[0], y[0]), params, create_graph=True)
        return error(stepped(params, gradients), x[1], y[1])

    meta_gradients = func.compile(func.grad_and_value(meta_loss))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(steps):
        xs, ys = draw_tasks(tasks)
        with torch.no_grad():
            gradients, loss = meta_gradients(params, xs, ys)
        if step % 500 == 0:
            expected = torch.autograd.grad(sum(map(by_autograd, xs, ys)) / tasks, params)
            torch.testing.assert_close(gradients, dict(expected))
            print(f"step {step}: error after adapting {loss:.3f}")
        for name, param in params.items():
            param.grad = gradients[name]
        optimizer.step()


if __name__ == "__main__":
    main()
