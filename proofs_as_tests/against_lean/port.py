"""`Server.lean` in Python: the same operations, performed by the library."""

import json
import operator

import attrs

import runtime_train
from runtime_train import DataLoader, Dataset, Err, Ok, Run, Shard, stack
from runtime_train._storage.shuffle import lcg_jump

from ..strategies import of_array

# Lean has one way to hold samples and one to read an epoch. The Python has several.
STORAGE = {"list": Dataset.of_list, "array": of_array, "source": Dataset.of_source}
READERS = {
    "eager": lambda loader, tag: loader.epoch(tag=tag),
    "lazy": lambda loader, tag: loader.batches(tag=tag),
    "stacked": lambda loader, tag: loader.epoch_collate(stack, tag=tag),
}


def answers(program):
    """The answer to each operation of a program, as JSON holds it."""
    port = Port()
    given = [getattr(port, name)(**fields) for name, fields in program]
    return json.loads(json.dumps(given, default=plain))


def plain(value):
    if isinstance(value, Ok):
        return {"ok": value.value}
    if isinstance(value, Err):
        return {"error": value.message}
    return list(value) if hasattr(value, "__len__") else operator.index(value)


class Port:
    """One loader. A method has the name and the fields of its operation in Lean."""

    def __init__(self):
        self.dl = DataLoader(Dataset.of_list([]), 0)

    def change(self, **fields):
        self.dl = attrs.evolve(self.dl, **fields)

    def advance(self, epoch):
        if isinstance(epoch, Err):
            return epoch
        self.dl, batches = epoch.value
        return Ok(batches)

    def ofList(self, xs, storage):
        self.change(dataset=STORAGE[storage](xs))

    def ofRange(self, n, storage):
        self.ofList(range(n), storage)

    def configure(self, batchSize, shuffle, seed, dropLast):
        self.dl = DataLoader(self.dl.dataset, batchSize, shuffle, seed, dropLast)

    def loader(self):
        return {
            "dataset": self.dl.dataset.to_list(),
            "batchSize": self.dl.batch_size,
            "shuffle": self.dl.shuffle,
            "seed": self.dl.seed,
            "dropLast": self.dl.drop_last,
        }

    def size(self):
        return self.dl.dataset.size

    def isEmpty(self):
        return self.dl.dataset.is_empty

    def get(self, i):
        return self.dl.dataset.get(i)

    def map(self, scale, shift):
        self.change(dataset=self.dl.dataset.map(lambda x: scale * int(x) + shift))

    def append(self, xs, storage):
        self.change(dataset=self.dl.dataset.append(STORAGE[storage](xs)))

    def splitAt(self, n, keepFirst):
        first, rest = self.dl.dataset.split_at(n)
        self.change(dataset=first if keepFirst else rest)
        return first.to_list(), rest.to_list()

    def lcgNext(self):
        self.change(seed=runtime_train.lcg_next(self.dl.seed))

    def lcgJump(self, steps):
        self.change(seed=lcg_jump(self.dl.seed, steps))

    def shufflePairs(self, seed):
        return runtime_train.shuffle_pairs(seed, self.dl.dataset.to_list())

    def shuffle(self, seed):
        seed, dataset = self.dl.dataset.shuffle(seed)
        self.change(seed=seed, dataset=dataset)

    def batches(self, tag):
        return self.dl.dataset.batches(self.dl.batch_size, tag=tag)

    def batchesArray(self, tag):
        return self.dl.dataset.batches_array(self.dl.batch_size, tag=tag)

    def epoch(self, tag, reader):
        return self.advance(READERS[reader](self.dl, tag))

    def epochArray(self, tag):
        return self.advance(self.dl.epoch_array(tag=tag))

    def epochCollate(self, tag, modulus):
        def sum_unless_multiple(batch):
            total = sum(batch)
            return Ok(total) if total % modulus else Err(f"bad sum {total}")

        return self.advance(self.dl.epoch_collate(sum_unless_multiple, tag=tag))

    def numBatches(self):
        return self.dl.num_batches

    def part(self, rank, worldSize):
        return Shard(rank, worldSize).part(self.dl.dataset.size)

    def resume(self, epochs, step):
        if self.dl.num_batches == 0:
            return None
        saved = Run(self.dl, list, steps=step)[-1].checkpoint() if step else None
        resumed = Run(self.dl, list, epochs=epochs).resume(saved)
        return resumed.map(lambda run: [later.batch for later in run])
