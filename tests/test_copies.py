"""Whatever a transform does to its sample, the dataset stays as it was."""

import io
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import tokenizers
from PIL import Image
from transformers import PreTrainedTokenizerFast

from runtime_train import DataLoader, Dataset, Run, pad, stack

from .support import whole


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclass
class Record:
    inner: Plain


def opened_image():
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    return Image.open(file)


def brighten(image):
    image.putpixel((0, 0), image.getpixel((0, 0)) + 1)
    return image.getpixel((0, 0))


def increment(holder):
    holder.x += 1
    return holder.x[0]


def double(matrix):
    matrix.data *= 2
    return matrix.sum()


donating = jax.jit(lambda x: x + 1, donate_argnums=0)
EDITS = {
    "image": (lambda: Image.new("L", (1, 1)), brighten),
    "opened image": (opened_image, brighten),
    "object": (lambda: Plain(x=np.zeros(1)), increment),
    "namespace": (lambda: SimpleNamespace(x=np.zeros(1)), increment),
    "nested": (lambda: [Record(Plain(x=np.zeros(1)))], lambda x: increment(x[0].inner)),
    "locked": (lambda: Plain(x=np.zeros(1), lock=threading.Lock()), increment),
    "stream": (lambda: io.BytesIO(b"\1"), lambda file: file.read()[0]),
    "sparse": (lambda: scipy.sparse.csr_array([[0.5]]), double),
    "donated": (lambda: jnp.zeros(1), lambda x: donating(x)[0]),
}


@pytest.mark.parametrize(
    "make", [Dataset.of_list, Dataset.of_source, Dataset.of_arrays]
)
@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_in_place_reaches_no_later_read(kind, make):
    sample, edit = EDITS[kind]
    loader = DataLoader(make([sample()]), 1)
    run = Run(loader, list, epochs=3, transform=lambda x, rng: edit(x))
    assert [step.batch for step in run] == [[1]] * 3


@pytest.mark.parametrize(
    ("collate", "image_in"),
    [(stack, lambda batch: batch["x"][0]), (list, lambda batch: batch[0]["x"])],
)
def test_an_edit_by_a_batch_transform_reaches_no_later_read(collate, image_in):
    def edit(batch, rng):
        return brighten(image_in(batch))

    loader = DataLoader(Dataset([{"x": Image.new("L", (1, 1)), "y": 0}]), 1)
    run = Run(loader, collate, epochs=2, batch_transform=edit)
    assert [step.batch for step in run] == [1, 1]


def transformed(sample):
    run = Run(DataLoader(Dataset([sample]), 1), list, transform=lambda x, rng: x)
    return run[0].batch[0]


class Shared:
    def __deepcopy__(self, memo):
        return self


class Closing:
    def __init__(self):
        self.file = open(__file__)  # noqa: SIM115

    def __del__(self):
        self.file.close()


@pytest.mark.parametrize("make", [threading.Lock, object, Shared, Closing])
def test_a_handle_a_marker_and_what_asks_to_be_are_shared(make):
    value = make()
    assert transformed({"x": value})["x"] is value


class Linked(dict):
    def __init__(self, contents):
        super().__init__(contents)
        self.parent, self.notes = None, {}


def test_a_mapping_keeps_its_attributes_even_one_that_leads_back():
    inner = Linked({"x": 1})
    inner.parent, inner.notes["n"] = Linked({"inner": inner}), [1]
    copy = transformed(inner.parent)["inner"]
    copy.notes["n"].append(2)
    assert (copy.notes, inner.notes) == ({"n": [1, 2]}, {"n": [1]})
    assert copy.parent is inner.parent


@pytest.fixture(scope="module")
def tokenizer():
    vocabulary = {"?": 0, "un": 1, "##done": 2, "work": 3}
    model = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="?"))
    model.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=model)


@pytest.mark.parametrize("make", [Dataset.of_list, Dataset.of_arrays])
def test_a_tokenizers_output_keeps_its_state_in_a_transform(make, tokenizer):
    def words(sample, rng):
        sample["input_ids"].append(9)
        return sample["input_ids"], sample.word_ids()

    run = Run(DataLoader(make([tokenizer("undone work")]), 1), list, transform=words)
    assert run[0].batch == run[0].batch == [([1, 2, 3, 9], [0, 0, 1])]


def test_a_tokenizers_batch_is_columns_not_samples(tokenizer):
    output = tokenizer(["undone work", "work"])
    for make in (Dataset.of_list, Dataset.of_source):
        with pytest.raises(TypeError, match="of_arrays"):
            make(output)
    batch = whole(output, pad(dict.fromkeys(output, 0)))
    assert batch["input_ids"].tolist() == [[1, 2, 3], [3, 0, 0]]
