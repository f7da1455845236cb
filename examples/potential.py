"""Export the energy and the forces of a small neural potential to ONNX, for any number of atoms."""

import argparse
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor, nn

import plait.torch as func

CUTOFF = 5.0


class Potential(nn.Module):
    """Each atom's energy is a network of its species and of the distances to its neighbours."""

    def __init__(self, species: int = 3, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Embedding(species, width)
        self.readout = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1))
        self.centres = nn.Buffer(torch.linspace(0, CUTOFF, width))

    def forward(self, positions: Tensor, species: Tensor) -> Tensor:
        squares = (positions[:, None] - positions).square().sum(-1)
        # An atom is no neighbour of itself: it counts as being at the cutoff.
        distances = torch.where(torch.eye(positions.shape[0], dtype=torch.bool), CUTOFF**2, squares).sqrt()
        envelope = (1 + torch.cos(torch.pi * distances.clamp(max=CUTOFF) / CUTOFF)) / 2
        basis = torch.exp(-((distances[..., None] - self.centres) ** 2)) * envelope[..., None]
        kinds = self.embedding(species)
        return self.readout(torch.cat([kinds, (basis * kinds).sum(1)], -1)).sum()


def export(potential: Potential, path: Path) -> None:
    def energy_and_forces(positions: Tensor, species: Tensor) -> tuple[Tensor, Tensor]:
        gradient, energy = func.grad_and_value(potential)(positions, species)
        return energy, -gradient

    example = torch.randn(4, 3), torch.zeros(4, dtype=torch.int64)
    func.export_onnx(energy_and_forces, example, path, ({0: "atoms"}, {0: "atoms"}), output_names=["energy", "forces"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, nargs="?", default=Path("potential.onnx"))
    path = parser.parse_args().path
    export(Potential(), path)

    session = onnxruntime.InferenceSession(path)
    for atoms in 2, 10, 100:
        feed = {"positions": 3 * torch.randn(atoms, 3).numpy(), "species": torch.randint(3, (atoms,)).numpy()}
        energy, forces = session.run(["energy", "forces"], feed)
        print(f"{atoms:3} atoms: energy {energy:8.3f}, largest force {abs(forces).max():.3f}")


if __name__ == "__main__":
    main()
