"""Small pieces of models."""

from torch import nn
from torch.utils._pytree import tree_leaves


class Using(nn.Module):
    """`use(module, *inputs)`."""

    def __init__(self, module, use):
        super().__init__()
        self.module, self.use = module, use

    def forward(self, *inputs):
        return self.use(self.module, *inputs)


def head(outputs):
    return sum(output.sin().sum() for output in tree_leaves(outputs))
