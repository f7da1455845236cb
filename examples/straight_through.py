"""Train a classifier whose hidden units are bits, by the straight-through estimator.

`sign` has no useful derivative, so its backward rule pretends that it is the identity near zero. The rule is an
ordinary `torch.autograd.Function`; plait applies it to each example, and compiles it with the rest of the step.
"""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import plait.torch as func

STEPS = 300
BATCH = 64
MAX_NORM = 1.0


class Binarize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient * (x.abs() <= 1)


class BinaryNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.output = nn.Linear(64, 128), nn.Linear(128, 10)

    def forward(self, image):
        return self.output(Binarize.apply(self.hidden(image)))


def main():
    torch.manual_seed(0)
    pixels, labels = map(torch.as_tensor, load_digits(return_X_y=True))
    images = pixels.float() / 8 - 1
    train, test = torch.randperm(len(images)).split([1400, len(images) - 1400])
    network = BinaryNetwork()

    def loss(parameters, image, label):
        return F.cross_entropy(func.functional_call(network, parameters, image), label)

    def clipped_gradient(parameters, image, label):
        gradient = func.grad(loss)(parameters, image, label)
        norm = sum(part.square().sum() for part in gradient.values()).sqrt()
        return {name: part * (MAX_NORM / norm).clamp(max=1) for name, part in gradient.items()}

    @func.compile
    def mean_gradient(parameters, images, labels):
        gradients = func.vmap(clipped_gradient, in_dims=(None, 0, 0))(parameters, images, labels)
        return {name: part.mean(0) for name, part in gradients.items()}

    parameters = {name: parameter.detach() for name, parameter in network.named_parameters()}
    for _ in range(STEPS):
        batch = train[torch.randint(len(train), (BATCH,))]
        for name, gradient in mean_gradient(parameters, images[batch], labels[batch]).items():
            parameters[name] -= gradient

    accuracy = (network(images[test]).argmax(1) == labels[test]).float().mean()
    print(f"Test accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
