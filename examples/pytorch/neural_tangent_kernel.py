"""The empirical neural tangent kernel: inner products of the Jacobians by the parameters, for each pair of examples.

It is written by its definition. plait contracts the Jacobians' factors, so it never holds a weight's Jacobian.
"""

import torch
from torch import Tensor, nn

import plait.torch as func


def main(examples: int = 50, width: int = 256) -> None:
    model = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 3))
    model, xs = model.double(), torch.randn(examples, 8, dtype=torch.float64)

    def predict(params: dict[str, Tensor], x: Tensor) -> Tensor:
        return func.functional_call(model, params, x)

    @func.compile
    def kernel(params: dict[str, Tensor], xs: Tensor) -> Tensor:
        jacobians = func.vmap(func.jacrev(predict), in_dims=(None, 0))(params, xs)
        return sum(torch.einsum("nap,mbp->namb", each.flatten(2), each.flatten(2)) for each in jacobians.values())

    result = kernel({name: param.detach() for name, param in model.named_parameters()}, xs).reshape(3 * examples, -1)

    rows = [torch.autograd.grad(output, list(model.parameters()), retain_graph=True) for output in model(xs).flatten()]
    jacobian = torch.stack([nn.utils.parameters_to_vector(row) for row in rows])
    torch.testing.assert_close(result, jacobian @ jacobian.T)
    eigenvalues = torch.linalg.eigvalsh(result)
    print(f"{len(result)} eigenvalues, from {eigenvalues[0]:.3g} to {eigenvalues[-1]:.3g}")


if __name__ == "__main__":
    main()
