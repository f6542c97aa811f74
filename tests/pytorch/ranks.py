"""The jobs that `torchrun` starts for `test_distributed.py`, with their results."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils import data

from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import TorchLoader, build_dataloader

X = torch.linspace(-1, 1, 22 * 3, dtype=torch.float64).reshape(22, 3).sin()
Y = X.sum(1, keepdim=True).cos()


def noisy(sample, rng):
    return sample[0] + rng.normal(0, 0.1), sample[1]


def make_loader():
    """22 samples, 7 at a time: no batch divides evenly, and the last idles ranks."""
    return TorchLoader(
        DataLoader(Dataset.of_arrays((X, Y)), 7, shuffle=True),
        transform=noisy,
        idle="fill",
    )


def train(loader, saved=None, kill_after=None):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1)
    ).double()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if saved and saved.exists():
        for name, state in torch.load(saved, weights_only=True).items():
            parts[name].load_state_dict(state)
    forward = (
        torch.nn.parallel.DistributedDataParallel(model)
        if distributed.is_initialized()
        else model
    )
    while loader.state_dict()["steps_done"] < 3 * len(loader):
        for x, y in loader:
            optimizer.zero_grad()
            (
                torch.nn.functional.mse_loss(forward(x), y) * loader.last_step.weight
            ).backward()
            optimizer.step()
            if loader.last_step.number == kill_after and distributed.get_rank() == 0:
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, saved
                )
                os.kill(os.getpid(), signal.SIGKILL)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def refusal(loader):
    try:
        return len(loader)
    except ValueError as error:
        return " ".join([str(error), *error.__notes__])


def main(folder, kill_after=None):
    # All are built before the process group exists, as under Lightning.
    first, second = make_loader(), make_loader()
    evaluation = build_dataloader(range(5), {"bs": 4, "exact_sharding": True})
    tiny = build_dataloader(range(5), {"shuffle": True, "num_workers": 3})
    plain = build_dataloader(range(5), {"bs": 4})
    sampler = data.WeightedRandomSampler(range(1, 13), 12)
    weighted = build_dataloader(range(12), {"bs": 6}, sampler)
    torch.manual_seed(int(os.environ["RANK"]))
    weighted.state_dict()  # each rank draws a seed, and later takes rank 0's
    distributed.init_process_group("gloo")
    results = {
        "resumed": train(first, folder / "saved.pt", kill_after and int(kill_after))
    }
    torch.manual_seed(distributed.get_rank())
    scores = torch.tensor([0.0, 0.0])
    for batch in evaluation:
        scores += torch.tensor([(batch**2).sum(), len(batch)])
    distributed.all_reduce(scores)
    results |= {
        "weights": train(second),
        "metric": (scores[0] / scores[1]).item(),
        "scored": [index for batch in evaluation for index in batch.tolist()],
        "weighted": [batch.tolist() for batch in weighted],
        "tiny": (tiny.batch_size, tiny.num_workers, [len(batch) for batch in tiny]),
        "plain": refusal(plain),
    }
    torch.save(results, folder / f"{distributed.get_rank()}.pt")
    distributed.barrier()
    distributed.destroy_process_group()
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
