"""Trains a small classifier of digits in PyTorch, and saves it with some images for pytorch_weights.cpp."""

import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits
from torch import nn


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(OrderedDict(hidden=nn.Linear(64, 32), activation=nn.GELU(), output=nn.Linear(32, 10)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return model


def main(folder: Path) -> nn.Module:
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    model = train(torch.from_numpy(images[100:]), torch.from_numpy(labels[100:]))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    np.save(folder / "images.npy", images[:100])
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: pytorch_weights.py FOLDER")
    main(Path(sys.argv[1]))
