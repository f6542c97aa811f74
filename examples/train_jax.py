"""A pure JAX loop: `lax.scan` over a run, and an evaluation that compiles once."""

import jax
import jax.numpy as jnp
from digits import splits

from runtime_train import DataLoader, Dataset, Run, pad_rows, stack

Batch = tuple[jax.Array, jax.Array]
Weights = tuple[jax.Array, jax.Array]


def logits(weights: Weights, x: jax.Array) -> jax.Array:
    return x @ weights[0] + weights[1]


def loss(weights: Weights, batch: Batch, mask: jax.Array) -> jax.Array:
    x, y = batch
    return -jnp.mean(
        jax.nn.log_softmax(logits(weights, x))[jnp.arange(len(y)), y], where=mask
    )


def train_step(weights: Weights, step: tuple[Batch, jax.Array]) -> tuple[Weights, None]:
    return jax.tree.map(
        lambda w, gradient: w - gradient, weights, jax.grad(loss)(weights, *step)
    ), None


@jax.jit
def count_correct(weights: Weights, batch: Batch, mask: jax.Array) -> jax.Array:
    print("Compiling the evaluation")  # runs only while JAX traces
    x, y = batch
    return jnp.sum(logits(weights, x).argmax(1) == y, where=mask)


def main() -> None:
    training, validation = (
        Dataset.of_arrays((jnp.asarray(x), jnp.asarray(y))) for x, y in splits()
    )
    steps = (
        Run(DataLoader(training, 64, shuffle=True), stack, epochs=30).stacked().unwrap()
    )
    weights, _ = jax.lax.scan(train_step, (jnp.zeros((64, 10)), jnp.zeros(10)), steps)

    _, batches = DataLoader(validation, 64).batches(stack).unwrap()
    correct = sum(
        count_correct(weights, *pad_rows(batch, 64).unwrap()) for batch in batches
    )
    print(f"Validation accuracy: {correct / validation.size:.1%}")


if __name__ == "__main__":
    main()
