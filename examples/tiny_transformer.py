"""A one-layer language model whose attention stays within a document."""

import torch
from torch import nn
from torch.nn import functional


class TinyTransformer(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int = 32) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(length, width)
        self.attention = nn.Linear(width, 3 * width)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The mean loss over each labelled token that follows another of its own."""
        ids, positions = batch["input_ids"].long(), batch["position_ids"]
        segments = batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        x = self.tokens(ids) + self.positions(positions)
        query, key, value = self.attention(x).chunk(3, -1)
        x = x + functional.scaled_dot_product_attention(query, key, value, visible)
        labels = batch["labels"].masked_fill(positions == 0, -100)
        return functional.cross_entropy(self.head(x)[:, :-1].mT, labels[:, 1:])
