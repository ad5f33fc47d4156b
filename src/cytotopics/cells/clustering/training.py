"""Trains the small network that carries the sketch's clusters to every cell."""

import numpy as np

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.cells.clustering.labeller import Layer

HIDDEN_UNITS = 128
BATCH = 512
EPOCHS = 60
FEWEST_STEPS, MOST_STEPS = 200, 1400
LEARNING_RATE = 0.02
WEIGHT_DECAY = 0.05


def train_network(cells: Cells, clusters: Indices, rng: np.random.Generator) -> tuple[Layer, Layer]:
    """Fit one hidden layer and a softmax to `clusters`, by Adam with a falling learning rate.

    A cluster is drawn in proportion to the square root of its size, so small ones are learned too.
    """
    sizes, (n, width) = np.bincount(clusters), cells.shape
    chances = sizes[clusters] ** -0.5
    steps = min(max(EPOCHS * n // BATCH, FEWEST_STEPS), MOST_STEPS)
    times = rng.multinomial(steps * BATCH, chances / chances.sum())
    batches = rng.permutation(np.repeat(np.arange(n), times)).reshape(steps, BATCH)
    # Each layer's last row is its bias, which meets an input that is always 1.
    padded = np.c_[cells, np.ones(n)].astype(np.float32)
    split = (width + 1) * HIDDEN_UNITS
    whole = np.zeros((4, split + (HIDDEN_UNITS + 1) * len(sizes)), np.float32)
    parameters, gradient, mean, square = whole
    inner, to_inner = whole[:2, :split].reshape(2, width + 1, -1)
    outer, to_outer = whole[:2, split:].reshape(2, HIDDEN_UNITS + 1, -1)
    inner[:-1] = rng.normal(0, width**-0.5, (width, HIDDEN_UNITS))
    inner[-1] = rng.normal(0, 0.5, HIDDEN_UNITS)
    hidden, places = np.ones((HIDDEN_UNITS + 1, BATCH), np.float32), np.arange(BATCH)
    units, back = hidden[:-1], np.empty((HIDDEN_UNITS, BATCH), np.float32)
    zeros = np.zeros_like(units)
    for step, batch in enumerate(batches, 1):
        inputs = padded.take(batch, axis=0)
        np.maximum(np.matmul(inner.T, inputs.T, out=units), zeros, out=units)
        errors = _softmax(outer.T @ hidden)
        errors[clusters[batch], places] -= 1  # the gradient of the summed cross-entropy
        np.matmul(outer[:-1], errors, out=back)
        back *= units > 0
        np.matmul(inputs.T, back.T, out=to_inner)
        np.matmul(hidden, errors.T, out=to_outer)
        rate = LEARNING_RATE * (1 - step / steps)
        corrected = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient - square)
        parameters *= 1 - rate * WEIGHT_DECAY
        parameters -= corrected * mean / (np.sqrt(square) + 1e-6)
    return Layer(weights=inner[:-1], bias=inner[-1]), Layer(weights=outer[:-1], bias=outer[-1])


def _softmax(scores: Singles) -> Singles:
    """Of each column, in place. The floor keeps clear of denormal numbers, which are very slow."""
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -25, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores
