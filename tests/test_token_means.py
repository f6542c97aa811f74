"""With `counts`, real DDP ranks give the one-process gradient of a mean over tokens."""

import pytest
import torch

from . import token_ranks
from .support import torchrun


@pytest.mark.parametrize("ranks", [2, 3])
def test_any_ranks_and_micro_steps_give_the_one_process_gradient(ranks, tmp_path):
    torchrun(ranks, token_ranks.__file__, tmp_path / "saved.pt")
    with_counts, without = torch.load(tmp_path / "saved.pt")
    expected = token_ranks.gradients(1, counts=None)
    for gradients in with_counts:
        torch.testing.assert_close(gradients, expected, rtol=0, atol=1e-14)
    assert not torch.allclose(without, expected)
