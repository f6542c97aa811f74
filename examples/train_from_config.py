"""Train a text classifier on loaders that a config describes."""

import numpy as np
import torch
from config_training.sequences import Sample, get_ds

COLLATE = {"cls_name": "config_training.pad_collate", "params": {"pad_id": 0}}
SAMPLER = {"cls_name": "config_training.balanced_sampler", "params": {"count": 512}}
CONFIG = {
    "train": {
        "size": 1000,
        "seed": 0,
        "bs": 32,
        "collate_fn": COLLATE,
        "sampler_params": SAMPLER,
    },
    "valid": {
        "size": 203,
        "seed": 1,
        "bs": 32,
        "collate_fn": COLLATE,
        "exact_sharding": True,
    },
}


def drop_tokens(sample: Sample) -> Sample:
    """It draws from NumPy's global generator, which the loader seeds for each step."""
    return {**sample, "ids": sample["ids"][np.random.rand(len(sample["ids"])) > 0.1]}


def main() -> None:
    training, _ = get_ds(CONFIG["train"], transform=drop_tokens)
    validation, info = get_ds(CONFIG["valid"])
    torch.manual_seed(0)
    model = torch.nn.EmbeddingBag(45, 2, padding_idx=0)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(4):
        for batch in training:
            optimizer.zero_grad()
            torch.autograd.backward(
                torch.nn.functional.cross_entropy(model(batch["ids"]), batch["label"])
            )
            optimizer.step()
    correct = sum(
        (model(batch["ids"]).argmax(1) == batch["label"]).sum() for batch in validation
    )
    print(f"Validation accuracy: {correct / info['length']:.1%}")


if __name__ == "__main__":
    main()
