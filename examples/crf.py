"""A linear-chain conditional random field, whose marginals are the gradient of its log-partition function.

Only the forward algorithm is written. `grad` turns it into forward-backward, `vmap` runs that on a batch of sequences,
and a maximum in the place of `logsumexp` makes it the Viterbi decoder.
"""

import numpy as np

import plait

LABELS = 3
LENGTH = 12


def total_score(emissions, transitions, combine=plait.logsumexp):
    """Combines the scores of all labellings. `emissions` is [position, label] and `transitions` is [from, to]."""
    scores = emissions[0]
    for emission in emissions[1:]:
        scores = combine(scores[:, None] + transitions, 0) + emission
    return combine(scores, 0)


def marginals(emissions, transitions):
    """The probability of each label at each position."""
    return plait.grad(total_score)(emissions, transitions)


def best_labels(emissions, transitions):
    return plait.grad(total_score)(emissions, transitions, plait.amax).argmax(1)


def emissions_of(model, observations):
    return observations @ model["weights"]


def negative_log_likelihood(model, observations, labels):
    emissions, transitions = emissions_of(model, observations), model["transitions"]
    score = emissions.gather(1, labels[:, None]).sum() + transitions[labels[:-1], labels[1:]].sum()
    return total_score(emissions, transitions) - score


@plait.compile
def training_step(model, observations, labels):
    def loss(model):
        return plait.vmap(negative_log_likelihood, in_dims=(None, 0, 0))(model, observations, labels).mean()

    return plait.tree.map(lambda value, gradient: value - 0.1 * gradient, model, plait.grad(loss)(model))


def sample_sequences(rng, count):
    """Labels that seldom change, and noisy observations of them."""
    changes = rng.integers(1, LABELS, (count, LENGTH)) * (rng.random((count, LENGTH)) < 0.1)
    labels = (rng.integers(LABELS, size=(count, 1)) + changes.cumsum(1)) % LABELS
    observations = np.eye(LABELS)[labels] + rng.normal(0, 0.8, (count, LENGTH, LABELS))
    return plait.tensor(observations), plait.tensor(labels)


def main():
    rng = np.random.default_rng(0)
    model = {name: plait.zeros(LABELS, LABELS, dtype=plait.float64) for name in ("weights", "transitions")}
    for _ in range(200):
        model = training_step(model, *sample_sequences(rng, 64))

    observations, labels = sample_sequences(rng, 512)
    scores = emissions_of(model, observations), model["transitions"]
    guesses = {
        "Each position alone": observations.argmax(2),
        "Most probable labels": plait.vmap(marginals, in_dims=(0, None))(*scores).argmax(2),
        "Most probable sequence": plait.vmap(best_labels, in_dims=(0, None))(*scores),
    }
    for name, guess in guesses.items():
        print(f"{name}: {(guess == labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
