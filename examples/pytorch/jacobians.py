"""Jacobians in both modes, a Hessian, a Hessian's product with a vector, and a batch of Jacobians."""

import torch
from torch import Tensor
from torch.autograd import functional
from torch.testing import assert_close

import plait.torch as func


def hand_position(angles: Tensor) -> Tensor:
    """Where a planar arm with links of length 1 ends."""
    headings = angles.cumsum(0)
    return torch.stack([headings.cos().sum(), headings.sin().sum()])


def miss(angles: Tensor) -> Tensor:
    """The squared distance from the hand to the point (1, 1)."""
    return (hand_position(angles) - 1).square().sum()


def main(joints: int = 7, poses: int = 100) -> None:
    angles, direction = torch.randn(2, joints, dtype=torch.float64)

    # Reverse mode costs a pass for each output, and forward mode one for each input.
    jacobian = func.jacrev(hand_position)(angles)
    assert_close(jacobian, functional.jacobian(hand_position, angles))
    assert_close(func.jacfwd(hand_position)(angles), jacobian)

    hessian = func.hessian(miss)(angles)
    assert_close(hessian, functional.hessian(miss, angles))

    # This never forms the Hessian.
    _, product = func.jvp(func.grad(miss), (angles,), (direction,))
    assert_close(product, hessian @ direction)

    batch = torch.randn(poses, joints, dtype=torch.float64)
    jacobians = func.vmap(func.jacrev(hand_position))(batch)
    assert_close(jacobians, torch.stack([functional.jacobian(hand_position, pose) for pose in batch]))
    print(f"{poses} Jacobians; the most dexterous pose is number {(jacobians @ jacobians.mT).det().argmax()}")


if __name__ == "__main__":
    main()
