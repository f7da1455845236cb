"""Train a classifier of handwritten digits by per-example clipped gradients, the step at the heart of DP-SGD."""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import plait

WIDTHS = (64, 128, 10)
BATCH = 64
MAX_NORM = 1.0
LEARNING_RATE = 1.0


def initial_layers(rng):
    return [
        (plait.tensor(rng.normal(0, n_in**-0.5, (n_out, n_in)).astype(np.float32)), plait.zeros([n_out]))
        for n_in, n_out in pairwise(WIDTHS)
    ]


def predict(layers, image):
    hidden, output = layers
    return plait.linear(plait.relu(plait.linear(image, *hidden)), *output)


def loss(layers, image, label):
    """The loss of one example: nothing here knows of a batch."""
    return plait.cross_entropy(predict(layers, image), label)


def norm(gradient):
    return sum(part.square().sum() for part in plait.tree.leaves(gradient)).sqrt()


def clipped_gradient(layers, image, label):
    gradient = plait.grad(loss)(layers, image, label)
    factor = MAX_NORM / plait.clamp_min(norm(gradient), MAX_NORM)
    return plait.tree.map(lambda part: factor * part, gradient)


@plait.compile
def step(layers, images, labels):
    gradients = plait.vmap(clipped_gradient, in_dims=(None, 0, 0))(layers, images, labels)
    return plait.tree.map(lambda weight, parts: weight - LEARNING_RATE * parts.mean(0), layers, gradients)


def train(images, labels, epochs):
    rng = np.random.default_rng(0)
    layers = initial_layers(rng)
    for _ in trange(epochs, desc="Training", unit="epoch"):
        order = rng.permutation(len(images))[: len(images) // BATCH * BATCH]
        for rows in order.reshape(-1, BATCH):
            layers = step(layers, plait.tensor(images[rows]), plait.tensor(labels[rows]))
    return layers


def seconds_for(work):
    """The best of several runs, which leaves compilation out."""

    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(10))


def compare_with_loop(layers, images, labels):
    one_at_a_time = plait.compile(clipped_gradient)
    examples = [(plait.tensor(image), plait.tensor(label)) for image, label in zip(images, labels, strict=True)]
    batch = plait.tensor(images), plait.tensor(labels)
    batched = seconds_for(lambda: step(layers, *batch))
    looped = seconds_for(lambda: [one_at_a_time(layers, *example) for example in examples])
    print(f"A step over {len(images)} examples: {batched * 1e6:.0f} µs")
    print(f"A loop over their compiled gradients: {looped * 1e6:.0f} µs ({looped / batched:.1f} times as long)")


def save_hardest(layers, images, labels, path):
    def gradient_norm(image, label):
        return norm(plait.grad(loss)(layers, image, label))

    norms = np.asarray(plait.vmap(gradient_norm)(plait.tensor(images), plait.tensor(labels)))
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    figure.suptitle("The training images with the largest gradient norms")
    for axes, row in zip(figure.subplots(2, 8).flat, np.argsort(-norms), strict=False):
        axes.imshow(images[row].reshape(8, 8), cmap="gray_r")
        axes.set(title=f"{labels[row]} ({norms[row]:.1f})", xticks=[], yticks=[])
    figure.savefig(path)
    print(f"Saved {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--picture", type=Path, default=Path("hardest_digits.png"))
    options = parser.parse_args()

    pixels, digits = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(
        (pixels / 16).astype(np.float32), digits.astype(np.int64), test_size=0.2, random_state=0
    )
    layers = train(images, labels, options.epochs)
    guesses = np.asarray(predict(layers, plait.tensor(test_images)).argmax(1))
    print(f"Test accuracy: {(guesses == test_labels).mean():.1%}")
    compare_with_loop(layers, images[:BATCH], labels[:BATCH])
    save_hardest(layers, images, labels, options.picture)


if __name__ == "__main__":
    main()
