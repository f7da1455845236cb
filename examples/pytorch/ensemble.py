"""Train several networks at once, as one computation over their stacked parameters."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

import plait.torch as func

RATE = 0.05


def main(members: int = 10, steps: int = 200) -> None:
    models = [nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1)).double() for _ in range(members)]
    xs = torch.linspace(-2, 2, 64, dtype=torch.float64)[:, None]
    ys = torch.sin(2 * xs)

    def loss(params: dict[str, Tensor]) -> Tensor:
        return mse_loss(func.functional_call(models[0], params, xs), ys)

    gradients_and_losses = func.compile(func.vmap(func.grad_and_value(loss)))
    stacked, _ = func.stack_module_state(models)
    with torch.no_grad():
        for _ in range(steps):
            gradients, losses = gradients_and_losses(stacked)
            for name, param in stacked.items():
                param -= RATE * gradients[name]

    # Each member is what training it alone gives.
    for i, model in enumerate(models):
        optimizer = torch.optim.SGD(model.parameters(), RATE)
        for _ in range(steps):
            optimizer.zero_grad()
            mse_loss(model(xs), ys).backward()
            optimizer.step()
        torch.testing.assert_close({name: param[i] for name, param in stacked.items()}, dict(model.named_parameters()))
    print(f"{members} members, with losses from {losses.min():.4f} to {losses.max():.4f}")


if __name__ == "__main__":
    main()
