"""A small NumPy network with a pure training step."""

from typing import NamedTuple

import numpy as np
from digits import Array


class Weights(NamedTuple):
    w1: Array
    b1: Array
    w2: Array
    b2: Array


def initial() -> Weights:
    normal = np.random.default_rng(0).normal
    return Weights(
        normal(0, 0.18, (64, 64)), np.zeros(64), normal(0, 0.18, (64, 10)), np.zeros(10)
    )


def forward(weights: Weights, x: Array) -> tuple[Array, Array]:
    hidden = np.maximum(x @ weights.w1 + weights.b1, 0)
    return hidden, hidden @ weights.w2 + weights.b2


def train_step(weights: Weights, batch: tuple[Array, Array]) -> Weights:
    """One step of gradient descent on the mean cross-entropy."""
    x, y = batch
    hidden, logits = forward(weights, x)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    outer = (odds / odds.sum(1, keepdims=True) - np.eye(10)[y]) / len(y)
    inner = outer @ weights.w2.T * (hidden > 0)
    gradients = x.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)
    return Weights(
        *(w - 0.3 * gradient for w, gradient in zip(weights, gradients, strict=True))
    )


def accuracy(weights: Weights, x: Array, y: Array) -> float:
    return float(np.mean(forward(weights, x)[1].argmax(1) == y))
