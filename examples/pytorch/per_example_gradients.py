"""The gradient of each example's loss, for a convolutional network, without a loop over the batch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import plait.torch as func


def main(examples: int = 64, side: int = 28) -> None:
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 10))
    images, labels = torch.randn(examples, 1, side, side), torch.randint(10, (examples,))

    def loss(params: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return cross_entropy(func.functional_call(model, params, image[None])[0], label)

    params = {name: param.detach() for name, param in model.named_parameters()}
    gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))(params, images, labels)

    for i in range(examples):
        expected = torch.autograd.grad(cross_entropy(model(images[i, None])[0], labels[i]), list(model.parameters()))
        torch.testing.assert_close([gradient[i] for gradient in gradients.values()], list(expected))
    for name, gradient in gradients.items():
        print(f"{name}: {tuple(gradient.shape)}")


if __name__ == "__main__":
    main()
