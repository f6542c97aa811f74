"""`run.prefetch` on 2 workers, and `batch_transform`."""

import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import grain
import numpy as np
from absl import flags
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from spdl.pipeline import PipelineBuilder
from torch.utils import data

from runtime_train import DataLoader, Dataset, Run, lazy_map, stack

from .slow_samples import Mapped, blank_image, decode, spin
from .timing import drain, duration, heading, race, ratio, row, versus, versus_heading

BATCH_SIZE = 16
OURS = "`prefetch`"


def main():
    flags.FLAGS.mark_as_parsed()  # Grain's workers read them
    with tempfile.TemporaryDirectory() as folder:
        paths = _jpegs(Path(folder))
        contenders = _contenders(decode, paths, processes=False)
        contenders["SPDL"] = partial(_spdl, paths)
        _table("1,024 JPEGs of 500 x 375, resized to 224 x 224, 16", contenders)
    _table("2,048 samples of 1 ms of Python, 16", _contenders(spin, range(2048), True))
    large = _contenders(blank_image, range(1024), True, 32)
    _table("1,024 images of 3 x 224 x 224 floats, in batches of 19 MB", large)
    _crop_and_flip()


def _jpegs(folder):
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(1024)]
    for path in paths:
        coarse = rng.integers(0, 256, (47, 63, 3), np.uint8)
        Image.fromarray(coarse).resize((500, 375)).save(path, quality=90)
    return paths


def _contenders(f, items, processes, batch_size=BATCH_SIZE):
    """Each call is an epoch, and each contender's workers last from one to the next."""
    source = Mapped(f, items)
    loader = DataLoader(lazy_map(f, Dataset(items)), batch_size, shuffle=True)
    steps = Run(loader, stack, epochs=10**6).prefetch(2, processes=processes)
    torch = data.DataLoader(
        source, batch_size, True, num_workers=2, persistent_workers=True
    )
    shuffled = grain.MapDataset.source(source).shuffle(0).repeat().batch(batch_size)
    if processes:
        serial = shuffled.to_iter_dataset(grain.ReadOptions(0, 0))
        theirs = serial.mp_prefetch(grain.MultiprocessingOptions(2, 2))
    else:
        theirs = shuffled.to_iter_dataset(grain.ReadOptions(2, 4))
    return {
        "PyTorch, persistent workers": partial(drain, torch),
        OURS: partial(_epoch, (step.batch for step in steps), loader.num_batches),
        "Grain": partial(_epoch, iter(theirs), loader.num_batches),
        "A serial loop": partial(_serial, source, batch_size),
    }


def _epoch(batches, count):
    drain(islice(batches, count))


def _serial(source, batch_size):
    for indices in (
        np.random.default_rng(0).permutation(len(source)).reshape(-1, batch_size)
    ):
        np.stack([source[index] for index in indices.tolist()])


def _spdl(paths):
    builder = PipelineBuilder().add_source(paths)
    builder = builder.pipe(decode, concurrency=2, output_order="input")
    builder = builder.aggregate(BATCH_SIZE).pipe(np.stack).add_sink(4)
    pipeline = builder.build(num_threads=3)
    with pipeline.auto_stop():
        drain(pipeline)


def _table(title, contenders):
    times = race(contenders)
    heading(title, "", "An epoch", "Speed-up of `prefetch`")
    for name in sorted(times, key=times.get):
        row(name, duration(times[name]), ratio(times[name], times[OURS]))


def crop_and_flip(batch, rng):
    images, labels = batch
    padded = np.pad(images, [(0, 0), (4, 4), (4, 4), (0, 0)])
    crops = sliding_window_view(padded, (32, 32, 3), (1, 2, 3))[:, :, :, 0]
    top, left = rng.integers(9, size=(2, len(images)))
    images = crops[np.arange(len(images)), top, left]
    flipped = rng.random(len(images)) < 0.5
    images[flipped] = images[flipped, :, ::-1]
    return images, labels


def _crop_and_flip():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (50_000, 32, 32, 3), np.uint8), np.arange(50_000)
    loader = DataLoader(Dataset.of_arrays((x, y)), 128, shuffle=True)

    def by_hand():
        order = rng.permutation(len(x))
        for start in range(0, len(x), 128):
            indices = order[start : start + 128]
            crop_and_flip((x[indices], y[indices]), rng)

    versus_heading("Whole batches")
    versus(
        "Crop and flip of 50,000 x 32 x 32 x 3 by `batch_transform`, 128",
        lambda: drain(
            s.batch for s in Run(loader, stack, batch_transform=crop_and_flip)
        ),
        {"by hand": by_hand},
    )
