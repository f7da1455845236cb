"""`torch.distributions` under the transforms."""

import pytest
import torch
from torch import distributions as D

import plait.torch as func

from .oracles import close, jacobian, loop

DISTRIBUTIONS = {
    "beta": lambda x: D.Beta(x.exp(), 2.0),
    "binomial": lambda x: D.Binomial(4, logits=x),
    "categorical": lambda x: D.Categorical(logits=x),
    "dirichlet": lambda x: D.Dirichlet(x.exp()),
    "gamma": lambda x: D.Independent(D.Gamma(x.exp(), 2.0), 1),
    "mixture": lambda x: D.MixtureSameFamily(D.Categorical(logits=x), D.Laplace(x, 1.0)),
    "multinomial": lambda x: D.Multinomial(3, logits=x),
    "multivariate normal": lambda x: D.MultivariateNormal(x, x.outer(x) + torch.eye(3)),
    "low rank normal": lambda x: D.LowRankMultivariateNormal(x, x[:, None], x.exp()),
    "negative binomial": lambda x: D.NegativeBinomial(3, logits=x),
    "geometric": lambda x: D.Geometric(x.sigmoid()),
    "poisson": lambda x: D.Poisson(x.exp()),
    "student": lambda x: D.StudentT(x.exp() + 1, x),
    "squashed normal": lambda x: D.TransformedDistribution(D.Normal(x, 0.5), [D.TanhTransform()]),
    "von mises": lambda x: D.VonMises(x, x.exp()),
    "wishart": lambda x: D.Wishart(4.0, x.outer(x) + torch.eye(3)),
}


@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_scores_of_a_distribution(name):
    make, xs = DISTRIBUTIONS[name], torch.randn(2, 3)
    draws = loop(lambda x: make(x).sample(), xs)
    f = lambda x, draw: make(x).log_prob(draw).sum()
    close(func.vmap(func.grad(f))(xs, draws), loop(lambda x, draw: jacobian(lambda t: f(t, draw), x), xs, draws))


@pytest.mark.filterwarnings("ignore:plait.torch runs")
@pytest.mark.parametrize("name", ["beta", "gamma", "multivariate normal", "student"])
def test_reparameterized_gradients_are_unbiased(name):
    make, x = DISTRIBUTIONS[name], torch.tensor([0.5, 1.0, 1.5])
    slopes = func.vmap(func.grad(lambda t: make(t).rsample().sum()), randomness="different")(x.expand(400, 3))
    error = slopes.mean(0) - jacobian(lambda t: make(t).mean.sum(), x)
    assert (error.abs() < 5 * slopes.std(0) / 20).all()


def test_a_divergence_between_distributions(finish):
    make, xs = DISTRIBUTIONS["multivariate normal"], torch.randn(2, 3)
    f = lambda x: (
        D.kl_divergence(make(x), make(x.flip(0))) + D.kl_divergence(*map(DISTRIBUTIONS["categorical"], (x, -x)))
    )
    close(finish(func.vmap(func.grad(f)))(xs), loop(lambda x: jacobian(f, x), xs))


def test_a_distribution_validates_each_example(finish):
    f = finish(func.vmap(lambda x: torch.distributions.Exponential(torch.ones(())).log_prob(x)))
    close(f(torch.ones(2)), -torch.ones(2))
    with pytest.raises(ValueError, match="validation"):
        f(torch.tensor([1.0, -1.0]))
