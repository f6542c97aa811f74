"""Generated programs, and the check that Lean and the Python answer them alike."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ..strategies import batch_sizes, seeds
from . import port


def operation(name, **fields):
    return st.tuples(st.just(name), st.fixed_dictionaries(fields))


def or_edges(usual, *edges):
    """An edge one time in five. More empty datasets would leave little to compare."""
    edge = st.sampled_from(edges)
    return st.sampled_from([usual] * 4 + [edge]).flatmap(lambda chosen: chosen)


storages = st.sampled_from(list(port.STORAGE))
samples = or_edges(st.lists(st.integers(-99, 99), min_size=1, max_size=20), [])
places = or_edges(st.integers(0, 12), 2**31, 10**20)
any_seeds = seeds | st.sampled_from([2**31 - 1, 2**31, 2**64 + 3])
tags = st.text(max_size=3)

of_list = operation("ofList", xs=samples, storage=storages)
configure = operation(
    "configure",
    batchSize=or_edges(st.integers(1, 5) | batch_sizes, 0),
    shuffle=st.booleans(),
    seed=any_seeds,
    dropLast=st.booleans(),
)
epoch = operation("epoch", tag=tags, reader=st.sampled_from(list(port.READERS)))
OPERATIONS = (
    of_list,
    configure,
    operation("size"),
    operation("isEmpty"),
    operation("get", i=places),
    operation("map", scale=st.integers(-3, 3), shift=st.integers(-9, 9)),
    operation("append", xs=samples, storage=storages),
    operation("splitAt", n=places, keepFirst=st.booleans()),
    operation("lcgNext"),
    operation("lcgJump", steps=st.integers(0, 5000)),
    operation("shufflePairs", seed=any_seeds),
    operation("shuffle", seed=any_seeds),
    operation("batches", tag=tags),
    operation("batchesArray", tag=tags),
    epoch,
    operation("epochArray", tag=tags),
    operation("epochCollate", tag=tags, modulus=st.integers(1, 9)),
    operation("numBatches"),
    st.integers(1, 9).flatmap(
        lambda ranks: operation(
            "part", rank=st.integers(0, ranks - 1), worldSize=st.just(ranks)
        )
    ),
    operation("resume", epochs=st.integers(0, 4), step=st.integers(0, 12)),
)


@st.composite
def programs(draw):
    """Every operation in any order, then more. The loader is compared after each."""
    program = [draw(of_list), draw(configure)]
    each = draw(st.permutations(OPERATIONS))
    more = draw(st.lists(st.sampled_from(OPERATIONS), max_size=8))
    for step in [*each, *more]:
        program += [draw(step), ("loader", {})]
    return program


@st.composite
def large_programs(draw, size):
    """Two shuffles of `size` samples, one of them by an epoch."""
    fields = {"batchSize": 1000, "shuffle": True, "seed": 0}
    return [
        ("ofRange", {"n": size, "storage": draw(storages)}),
        ("configure", {**fields, "dropLast": draw(st.booleans())}),
        ("shuffle", {"seed": draw(any_seeds)}),
        draw(epoch),
        ("loader", {}),
    ]


class Disagreement(AssertionError):
    """Lean and the Python gave different answers."""


def check_agreement(lean, strategy, **options):
    @settings(**options)
    @given(strategy)
    def check(program):
        both = zip(program, lean(program), port.answers(program), strict=True)
        for step, expected, actual in both:
            if actual != expected:
                raise Disagreement(
                    f"{step}\nLean:   {expected!s:.2000}\nPython: {actual!s:.2000}"
                )

    check()


def check_programs(lean, **options):
    """On ten times as many programs as the Hypothesis profile gives a law."""
    check_agreement(
        lean, programs(), max_examples=10 * settings().max_examples, **options
    )
