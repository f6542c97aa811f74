"""Programs that are right under PyTorch's loader, and must be right under ours."""

import copy
import io
import json
import pickle
import pickletools
import random
import types
from functools import partial
from itertools import islice

import albumentations
import lightning
import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint
from monai import transforms
from torch.utils import data
from torch_geometric.data import Data
from torch_geometric.loader import DynamicBatchSampler
from tqdm import tqdm

from runtime_train import ResultError
from runtime_train.pytorch import ReplayDataLoader, build_dataloader

from ..support import script
from . import hugging_face
from .jobs import WAYS, Noisy, global_states, indices, launch, lists, passes
from .programs import look, loop
from .test_accelerate import no_accelerator_is_left  # noqa: F401
from .test_lightning import QUIET, Recorder

pytestmark = pytest.mark.filterwarnings("ignore")

PICTURE = np.arange(32 * 32, dtype=np.float32).reshape(1, 32, 32)


class Cropping:
    """Each sample is a crop of one picture by each pipeline."""

    def __init__(self, *pipelines):
        self.pipelines = pipelines

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.stack([self.cropped(pipeline) for pipeline in self.pipelines])

    @staticmethod
    def cropped(pipeline):
        if isinstance(pipeline, albumentations.Compose):
            return pipeline(image=PICTURE[0])["image"]
        return np.asarray(pipeline(PICTURE))


def by_albumentations():
    steps = [albumentations.RandomCrop(2, 2), albumentations.HorizontalFlip()]
    return albumentations.Compose(steps, seed=1)


def by_monai():
    steps = [transforms.RandSpatialCrop(2), transforms.RandFlip(0.5)]
    return transforms.Compose(steps).set_random_state(seed=1)


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("pipeline", [by_albumentations, by_monai])
def test_pipelines_with_one_seed_crop_an_image_and_its_mask_alike(
    way, pipeline, num_workers
):
    dataset = Cropping(pipeline(), pipeline())
    loader = WAYS[way](dataset, 4, True, num_workers=num_workers)
    pairs = [pair for batch in passes(loader, 2) for pair in batch]
    assert all(image == mask for image, mask in pairs)
    assert len(set(map(str, pairs))) > 20


def masking(seed=None):
    words = hugging_face.tokenizer()
    return transformers.DataCollatorForLanguageModeling(
        words, mlm_probability=0.5, seed=seed
    )


def masks(loader):
    return [batch["labels"].tolist() for batch in loader]


@pytest.mark.parametrize("reseed", [torch.manual_seed, lightning.seed_everything])
@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_validation_loader_keeps_its_fixed_masks(way, reseed, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that it is removed afterwards
    texts = hugging_face.texts(8)
    loader = WAYS[way](texts, 4, False, collate_fn=masking())
    theirs = data.DataLoader(texts, 4, collate_fn=masking())
    seen = [(reseed(0), masks(each))[1] for each in (loader, loader, theirs)]
    assert seen[0] == seen[1] == seen[2] != masks(loader)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_collators_own_seed_holds_in_workers(way):
    options = {"collate_fn": masking(seed=3), "num_workers": 2}
    loader = WAYS[way](hugging_face.texts(8), 4, False, **options)
    theirs = data.DataLoader(hugging_face.texts(8), 4, **options)
    assert masks(loader) == masks(loader) == masks(theirs)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_set_random_state_before_each_pass_fixes_its_noise(way):
    pipeline = by_monai()
    loader = WAYS[way](Cropping(pipeline), 4, False)
    seen = [(pipeline.set_random_state(seed=0), lists(loader))[1] for _ in range(2)]
    assert seen[0] == seen[1] != lists(loader)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_seeded_pipeline_alone_fixes_an_unshuffled_scripts_result(way):
    def script_run(seed):
        torch.manual_seed(seed)
        return lists(WAYS[way](Cropping(by_albumentations()), 4, False))

    assert script_run(1) == script_run(2)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_seed_that_is_set_after_the_loader_is_built_fixes_the_order(way):
    def script_run(at_launch, later):
        loader = launch(way, seed=at_launch)
        torch.manual_seed(later)
        return passes(loader, 2)

    assert script_run(1, 0) == script_run(2, 0) != script_run(1, 3)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_loaders_that_are_seeded_alike_before_each_pass_are_paired(num_workers):
    inputs, targets = (
        ReplayDataLoader(range(20), 5, True, num_workers=num_workers) for _ in range(2)
    )
    begin = iter if num_workers else list  # where PyTorch's loader draws
    for _ in range(2):
        both = [(torch.manual_seed(1), begin(each))[1] for each in (inputs, targets)]
        assert lists(both[0]) == lists(both[1])


@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_copy_made_before_any_use_has_an_order_of_its_own(way):
    loader = launch(way)
    assert indices(copy.deepcopy(loader)) != indices(loader)


def test_a_mixup_partner_is_new_in_every_step(way):
    loader, partners = launch(way, 40), []
    trained = loop(loader, body=lambda: partners.append(look(loader)))
    assert trained == lists(launch(way, 40))
    assert len(set(map(str, indices(partners + trained)))) == 20


def test_a_mixup_partner_is_new_in_every_step_under_lightning(way):
    partners = []

    class Mixing(Recorder):
        def on_train_batch_start(self, *_):
            partners.append(look(self.trainer.train_dataloader))

    trainer = lightning.Trainer(max_steps=6, enable_checkpointing=False, **QUIET)
    trainer.fit(Mixing(), launch(way, 40, 16))
    assert len(set(map(str, indices(partners)))) == 6


def test_an_inner_pass_leaves_last_step_and_a_sharded_order_as_they_were():
    sampler = data.DistributedSampler(range(12), 2, 0)
    loader = ReplayDataLoader(range(12), 2, sampler=sampler)
    for _ in range(2):
        seen = [(b.tolist(), lists(loader), loader.last_step.index) for b in loader]
        outer, inner, steps = zip(*seen, strict=True)
        assert (inner, steps) == ((list(outer),) * 3, (0, 1, 2))


def test_scoring_the_training_data_in_a_bare_loop_does_not_move_a_save(way):
    again, loader = launch(way, 20, seed=1), launch(way, 20)
    for at, _ in enumerate(loader):
        if at == 2:
            assert sum(map(len, loader)) == 20
            again.load_state_dict(loader.state_dict())
    assert lists(again) == lists(launch(way, 20))[3:]


def test_a_loop_that_has_ended_makes_no_later_pass_an_inner_one(way):
    loader = launch(way)
    kept = iter(loader)
    assert loop(kept, 1) == lists(launch(way))[:1]
    assert [loader.state_dict() for _ in loader][-1] == resumed_at(way, 1)


def resumed_at(way, epoch):
    loader = launch(way)
    passes(loader, epoch)
    return loader.state_dict()


def test_a_save_between_two_interleaved_passes_raises(way):
    loader = launch(way, 20)
    training = iter(loader)
    next(training), next(training), list(loader)
    with pytest.raises(RuntimeError, match=r"two passes.*loader.epochs"):
        loader.state_dict()
    del training
    assert loader.state_dict()


@pytest.mark.parametrize("done", [1, 3, 4])
def test_the_manuals_endless_loop_over_two_loaders_resumes(way, done):
    def steps(loaders, count):
        endless = [(b for _, bs in each.epochs(10**9) for b in bs) for each in loaders]
        return list(map(lists, islice(zip(*endless, strict=True), count)))

    first, again, whole = ([launch(way), launch(way, 7)] for _ in range(3))
    torch.manual_seed(0)
    expected = steps(whole, 12)
    torch.manual_seed(0)
    steps(first, done)
    for loader, saved in zip(again, first, strict=True):
        loader.load_state_dict(saved.state_dict())
    assert steps(again, 12 - done) == expected[done:]


def test_the_sampler_gives_the_order_of_the_last_pass():
    sampler = data.DistributedSampler(range(9), 1, 0)
    loader = ReplayDataLoader(range(9), 9, sampler=sampler)
    orders = [(lists(loader)[0], list(sampler)) for _ in range(2)]
    assert orders[0][0] == orders[0][1] != orders[1][0] == orders[1][1]


def test_an_extra_pass_does_not_shift_the_epochs_that_set_epoch_gives():
    def orders(cls, extra):
        sampler = data.DistributedSampler(range(9), 1, 0)
        loader = cls(range(9), 9, sampler=sampler)
        for epoch in range(3):
            sampler.set_epoch(epoch)
            yield lists(loader)
            extra(loader, epoch)

    expected = list(orders(data.DataLoader, lambda *_: None))
    for extra in (
        lambda loader, epoch: list(loader),
        lambda loader, epoch: (loader.sampler.set_epoch(epoch), list(loader)),
    ):
        assert list(orders(ReplayDataLoader, extra)) == expected


def test_a_sampler_copies_and_pickles_as_it_did_before():
    sampler = data.DistributedSampler(range(9), 1, 0)
    before = pickle.dumps(sampler)
    loader = ReplayDataLoader(range(9), 9, sampler=sampler)
    own = copy.copy(sampler)
    own.set_epoch(5)
    list(loader)
    assert (own.epoch, sampler.epoch, loader.last_step.epoch) == (5, 0, 0)
    assert pickle.dumps(sampler) == before
    assert not any("runtime_train" in str(w) for _, w, _ in pickletools.genops(before))


some_module = types.ModuleType("some_module")
some_module.rng = np.random.default_rng()


class FromAModule(Noisy):
    def __getitem__(self, index):
        return some_module.rng.random(1)


@pytest.mark.parametrize(
    "make", [FromAModule, lambda: Cropping(transforms.RandSpatialCrop(2))]
)
def test_a_generator_on_a_class_or_in_a_module_resumes_exactly(way, make):
    first, again = (WAYS[way](make(), 2, True) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches)
    again.load_state_dict(first.state_dict())
    rest = lists(batches)
    make()[0]  # as the generator is somewhere else in a new process
    assert lists(again) == rest


@pytest.mark.parametrize("disable", [False, True])
def test_a_break_under_a_bar_leaves_the_rest_and_counts_its_batch(way, disable):
    def bar(batches):
        return tqdm(batches, disable=disable, file=io.StringIO())

    whole, batches = lists(launch(way)), iter(launch(way))
    torch.manual_seed(0)
    assert loop(bar(batches), 1) + lists(batches) == whole
    loader, again = launch(way), launch(way)
    loop(bar(loader), 1)
    again.load_state_dict(loader.state_dict())
    assert lists(again) == whole[1:]


def test_a_batch_sampler_whose_length_raises_gives_its_batches():
    graphs = [Data(num_nodes=n) for n in (3, 1, 2, 4, 2)]

    def batches(cls):
        sampler = DynamicBatchSampler(graphs, max_num=5)
        return [batch.tolist() for batch in cls(range(5), batch_sampler=sampler)]

    assert batches(ReplayDataLoader) == batches(data.DataLoader) != []


class Infinite(data.Sampler):
    """As mmengine's, which needs a desktop build of OpenCV: one endless generator."""

    def __init__(self):
        self.indices = self.endless()

    def endless(self):
        generator = torch.Generator().manual_seed(1)
        while True:
            yield from torch.randperm(10, generator=generator).tolist()

    def __iter__(self):
        yield from self.indices

    def __len__(self):
        return 10

    def set_epoch(self, epoch):
        pass


@pytest.mark.parametrize("done", range(1, 8))
def test_a_sampler_over_one_endless_generator_resumes(done):
    first, again = (ReplayDataLoader(Noisy(), 2, sampler=Infinite()) for _ in range(2))
    batches = iter(first)
    list(islice(batches, done))
    again.load_state_dict(first.state_dict())
    assert lists(islice(again, 6)) == lists(islice(batches, 6))


def test_a_subclass_may_use_any_plain_private_name():
    ours = set(dir(ReplayDataLoader([0]))) - set(dir(data.DataLoader([0])))
    private = {name for name in ours if name[0] == "_" and name[:2] != "__"}
    assert private == {"_runtime_train_engine", "_is_accelerate_prepared"}

    class Mine(ReplayDataLoader):
        def __init__(self):
            self.seed = self._seed = self._position = "mine"
            super().__init__(range(4), 4, True)

    loader = copy.copy(Mine())
    assert sorted(*lists(loader)) == [0, 1, 2, 3]
    assert loader.seed == loader._seed == loader._position == "mine"


def test_a_lambda_that_draws_on_a_thread_names_the_repair_if_it_cannot_fork():
    code = """
        import multiprocessing, random
        from concurrent.futures import ThreadPoolExecutor
        from runtime_train.pytorch import ReplayDataLoader
        multiprocessing.set_start_method("forkserver")
        loader = ReplayDataLoader([1], seed=1, collate_fn=lambda _: random.random())
        print(ThreadPoolExecutor().submit(list, loader).exception())
    """
    assert "top level of a module, or read the loader on the main" in script(code)


def unshuffled(way, dataset, **seed):
    if way == "config":
        return build_dataloader(dataset, {"bs": 4}, **seed)
    return ReplayDataLoader(dataset, 4, **seed)


@pytest.mark.parametrize("way", ["replay", "config"])
class TestAnUnshuffledLoader:
    def test_with_a_seed_it_replays_and_draws_nothing(self, way):
        before = global_states()
        runs = [passes(unshuffled(way, Noisy(), seed=seed), 2) for seed in (1, 1, 2)]
        assert runs[0] == runs[1] != runs[2]
        assert (runs[0][:3] != runs[0][3:], global_states()) == (True, before)

    def test_it_refuses_a_state_with_another_seed_than_it_was_given(self, way):
        state = unshuffled(way, Noisy(), seed=1).state_dict()
        with pytest.raises(ResultError, match="has seed 1"):
            unshuffled(way, Noisy(), seed=2).load_state_dict(state)

    def test_its_state_resumes_if_it_draws_nothing_and_it_stays_pytorchs(self, way):
        first, again = unshuffled(way, range(10)), unshuffled(way, Noisy())
        loop(first, 2)
        state = json.loads(json.dumps(first.state_dict()))
        again.load_state_dict(state, same_data=False)
        random.seed(0)
        rest = lists(again)
        random.seed(0)
        assert rest == [[8 + random.random() / 2, 9 + random.random() / 2]]

    @pytest.mark.parametrize("num_workers", [0, 1])
    def test_its_state_is_refused_once_it_has_drawn(self, way, num_workers):
        loader = WAYS[way](Noisy(), 4, False, num_workers=num_workers)
        look(loader)
        with pytest.raises(RuntimeError, match="pass seed="):
            loader.state_dict()

    def test_trainers_save_it_beside_the_training_loader(self, way, tmp_path):
        training, validation = launch(way), unshuffled(way, Noisy())
        accelerator = Accelerator(cpu=True)
        accelerator.prepare(training, validation)
        accelerator.register_for_checkpointing(validation)
        list(validation)
        accelerator.save_state(tmp_path / "state")
        accelerator.load_state(tmp_path / "state")
        list(validation)
        lightning.Fabric(accelerator="cpu").save(
            tmp_path / "fabric", {"loader": validation}
        )
        engine = Engine(lambda *_: None)
        saver = Checkpoint({"validation": validation}, str(tmp_path / "ignite"))
        engine.add_event_handler(Events.COMPLETED, saver)
        engine.run(validation)
        seen = [(random.seed(0), lists(validation))[1] for _ in range(2)]
        assert seen[0] == seen[1]

    @pytest.mark.usefixtures("no_other_loaders")
    def test_a_trainer_cannot_save_it_as_the_training_loader(self, way, tmp_path):
        loader, fabric = unshuffled(way, Noisy()), lightning.Fabric(accelerator="cpu")
        save = partial(fabric.save, tmp_path / "saved", {"loader": loader})
        list(loader)
        with pytest.raises(RuntimeError, match="pass seed="):
            save()
        _other = launch(way)
        with pytest.raises(RuntimeError, match="pass seed="):
            loop(loader, body=save)

    def test_lightning_replays_it_in_training_and_not_in_validation(self, way):
        validated = []

        class Validating(Recorder):
            def on_validation_start(self):
                random.seed(0)

            def validation_step(self, batch, _):
                validated.append(batch.tolist())

        options = {"max_epochs": 2, "num_sanity_val_steps": 0, **QUIET}
        module, loaders = Validating(), [unshuffled(way, Noisy()) for _ in range(2)]
        lightning.Trainer(enable_checkpointing=False, **options).fit(module, *loaders)
        again = unshuffled(way, Noisy(), seed=loaders[0].state_dict()["seed"])
        assert (module.trained, validated[:3]) == (passes(again, 2), validated[3:])


class Holding(Noisy):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(42)

    def __getitem__(self, index):
        return self.rng.random()

    def collate(self, samples):
        return torch.tensor([*samples, self.rng.random()])


@pytest.mark.parametrize("way", ["replay", "config"])
def test_generators_that_began_alike_resume_though_other_code_drew_from_one(way):
    def build():
        collator = Holding()
        loader = WAYS[way](Holding(), 4, True, collate_fn=collator.collate)
        return loader, collator

    (first, collator), (again, _) = build(), build()
    list(first), collator.collate([])  # as a validation loader does
    again.load_state_dict(first.state_dict())
    assert lists(copy.deepcopy(first)) == lists(again) == lists(first)


def test_a_sampler_of_ones_own_replays_whatever_its_shuffle_says():
    class SortaGrad(data.Sampler):
        shuffle = False

        def __iter__(self):
            return iter(torch.randperm(9).tolist() if self.shuffle else range(9))

    first, again = (ReplayDataLoader(range(9), 9, sampler=SortaGrad()) for _ in "12")
    list(first)
    first.sampler.shuffle = again.sampler.shuffle = True
    again.load_state_dict(first.state_dict())
    assert lists(again) == lists(first)


def test_a_set_epoch_loop_that_scores_before_it_saves_resumes_at_its_own_epoch():
    def build():
        return ReplayDataLoader(
            Noisy(), 4, sampler=data.DistributedSampler(range(10), 1, 0)
        )

    first, again = build(), build()
    first.sampler.set_epoch(0)
    list(first), list(first)
    again.load_state_dict(first.state_dict())
    first.sampler.set_epoch(1), again.sampler.set_epoch(1)
    assert lists(again) == lists(first)


def test_a_save_inside_a_loop_that_moves_nothing_raises(way):
    loader = launch(way)
    kept = loader.epochs(9)
    next(kept)
    with pytest.raises(RuntimeError, match="two passes"):
        loop(loader, body=loader.state_dict)


def test_persistent_workers_can_be_turned_off():
    loader = ReplayDataLoader(range(2), num_workers=1, persistent_workers=True)
    loader.num_workers = 0
    assert passes(loader, 2) == [[0], [1]] * 2
