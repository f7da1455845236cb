"""Two processes under `torchrun`, on gloo over loopback. This file is also the script that one test starts."""

import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn.functional import mse_loss

import plait.torch as func


def torchrun(script):
    options = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, script]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_sharded_dpsgd_matches_one_process():
    printed = torchrun(Path(__file__).parents[3] / "examples" / "pytorch" / "sharded_dpsgd.py")
    assert float(re.search(r"2 processes .* ([\d.]+)%", printed)[1]) > 85


def test_distributed_data_parallel_trains_a_model_whose_forward_uses_plait():
    assert torchrun(__file__).count("equals autograd") == 4


class Forces(nn.Module):
    def __init__(self, energy, finish):
        super().__init__()
        self.energy = energy
        self.slopes = finish(func.vmap(func.grad(lambda x: energy(x)[0])))

    def forward(self, xs):
        return -self.slopes(xs)


def train(forward, parameters, xs, ys):
    for _ in range(3):
        mse_loss(forward(xs), ys).backward()
        with torch.no_grad():
            for parameter in parameters:
                parameter -= 0.5 * parameter.grad
                parameter.grad = None


def compare_with_autograd_on_the_whole_batch(finish):
    torch.manual_seed(0)
    energy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1, bias=False)).double()
    alone = copy.deepcopy(energy)
    xs, ys = torch.randn(2, 8, 3, dtype=torch.float64)

    model, shard = nn.parallel.DistributedDataParallel(Forces(energy, finish)), slice(distributed.get_rank(), None, 2)
    train(model, list(model.parameters()), xs[shard], ys[shard])
    forces = lambda xs: -torch.autograd.grad(alone(xs).sum(), xs, create_graph=True)[0]
    train(forces, list(alone.parameters()), xs.requires_grad_(), ys)
    torch.testing.assert_close(energy.state_dict(), alone.state_dict())
    print("equals autograd")


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    compare_with_autograd_on_the_whole_batch(lambda f: f)
    compare_with_autograd_on_the_whole_batch(func.compile)
    distributed.destroy_process_group()
