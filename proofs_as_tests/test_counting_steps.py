"""Known step counts for the 1,077 training and 360 validation digits."""

import numpy as np
import pytest

from runtime_train import DataLoader, Dataset


@pytest.mark.parametrize(
    ("size", "batch_size", "steps", "dropping", "last"),
    [
        (1077, 1, 1077, 1077, 1),
        (1077, 32, 34, 33, 21),
        (1077, 50, 22, 21, 27),
        (1077, 64, 17, 16, 53),
        (1077, 512, 3, 2, 53),
        (360, 64, 6, 5, 40),
    ],
)
def test_step_counts(size, batch_size, steps, dropping, last):
    dataset = Dataset.of_arrays(np.arange(size))
    _, kept = DataLoader(dataset, batch_size, shuffle=True).epoch().unwrap()
    _, full = (
        DataLoader(dataset, batch_size, shuffle=True, drop_last=True).epoch().unwrap()
    )
    assert (len(kept), len(full), len(kept[-1])) == (steps, dropping, last)


def test_an_order_is_cut_in_turn():
    dataset = Dataset.of_list(range(10)).take([4, 1, 7, 5, 3, 9, 0, 8, 6, 2])
    assert dataset.batches(4).unwrap() == [[4, 1, 7, 5], [3, 9, 0, 8], [6, 2]]


def test_every_sample_sits_out_with_probability_r_over_n():
    loader = DataLoader(
        Dataset.of_arrays(np.arange(1077)), 64, shuffle=True, drop_last=True
    )
    epochs, p, sat_out = 4000, 53 / 1077, np.zeros(1077)
    for _ in range(epochs):
        loader, _ = loader.batches().unwrap()
        sat_out[loader.dataset[1024:].to_list()] += 1
    z = (sat_out - epochs * p) / np.sqrt(epochs * p * (1 - p))
    assert abs(z).max() < 4.5
    assert 0.9 < z.std() < 1.1
