"""`Replayable` with `Trainer` and `SFTTrainer`, in one process."""

import pytest
import torch
import transformers
from torch.utils import data

from runtime_train import DataLoader, Dataset, ResultError, Run
from runtime_train.pytorch import TorchLoader
from runtime_train.pytorch.transformers import Replayable

from .hugging_face import trained, trainer
from .test_accelerate import no_accelerator_is_left  # noqa: F401
from .test_loader import changed_run

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("supervised", {}),
        ("causal", {"window": 3}),
        ("causal", {"train_sampling_strategy": "group_by_length"}),
        ("masked", {"dataloader_num_workers": 1}),
        ("masked", {"way": "replay"}),
        ("masked", {"way": "torch"}),
        ("masked", {"way": "config"}),
        ("sentences", {}),
        ("sentences", {"batch_sampler": "no_duplicates"}),
        ("mixed sentences", {}),
    ],
    ids=str,
)
def test_any_resume_and_a_chain_of_them_is_bit_identical(tmp_path, kind, options):
    whole = trained(trainer(kind, tmp_path / "0", 4, **options))
    for done in range(1, 6):
        job = trainer(kind, tmp_path / str(done), 4, **options)
        start = tmp_path / str(done - 1) / f"checkpoint-{done}"
        assert torch.equal(trained(job, start), whole), done


def test_a_resume_may_divide_the_window_in_another_way(tmp_path):
    whole = trained(trainer("causal", tmp_path, 4))
    job = trainer("causal", tmp_path / "again", 2, window=4)
    torch.testing.assert_close(trained(job, tmp_path / "checkpoint-3"), whole)


def test_a_resume_on_other_data_or_at_another_total_batch_size_is_an_error(tmp_path):
    trained(trainer("causal", tmp_path, 4, max_steps=1))
    with pytest.raises(ResultError, match="has size 13"):
        trained(trainer("causal", tmp_path, 4, size=14), tmp_path / "checkpoint-1")
    with pytest.raises(ResultError, match="keep the total batch size"):
        trained(trainer("causal", tmp_path, 2), tmp_path / "checkpoint-1")


def test_a_stream_is_refused(tmp_path):
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(())

    job = trainer("causal", tmp_path, 4, max_steps=1)
    job.train_dataset = Stream()
    with pytest.raises(TypeError, match="IterableDataset"):
        job.train()


def test_a_stock_trainers_checkpoint_from_mid_epoch_is_an_error(tmp_path):
    job = trainer("causal", tmp_path, 4, max_steps=2)
    parts = job.model, job.args, job.data_collator, job.train_dataset
    transformers.Trainer(*parts).train()
    trained(trainer("causal", tmp_path / "again", 4), tmp_path / "checkpoint-2")
    with pytest.raises(ResultError, match="without Replayable"):
        trained(trainer("causal", tmp_path, 4), tmp_path / "checkpoint-1")


def test_a_datasets_set_epoch_is_called_as_by_the_stock_trainer(tmp_path):
    told = []

    class Told(list):
        set_epoch = told.append

    job = trainer("causal", tmp_path, 4, save_strategy="no")
    job.train_dataset = Told(job.train_dataset)
    job.train()
    assert told == [0, 1, 2]


def test_a_trainers_own_sampler_is_kept(tmp_path):
    job = trainer("causal", tmp_path, 4)
    job._get_train_sampler = lambda texts: data.RandomSampler(texts, True, 40)
    assert len(job.get_train_dataloader()) == 10


def test_a_trainers_own_batch_sampler_is_kept(tmp_path):
    job = trainer("sentences", tmp_path, 4, batch_sampler="no_duplicates")
    loader, epochs = job.get_train_dataloader(), []
    for _ in range(2):
        epochs.append([loader.last_step.indices for _ in loader])
        assert sorted(at for batch in epochs[-1] for at in batch) == list(range(13))
        assert all(len({at % 7 for at in batch}) == len(batch) for batch in epochs[-1])
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ({"train_sampling_strategy": "batch_rebalance"}, "batch_rebalance"),
        ({"accelerator_config": {"dispatch_batches": True}}, "dispatch_batches"),
    ],
)
def test_an_option_that_cannot_replay_is_named(tmp_path, option, named):
    with pytest.raises(TypeError, match=named):
        trainer("causal", tmp_path, 4, **option).train()


class Dropping(Replayable, transformers.Trainer):
    pass


@pytest.mark.parametrize("persistent", [False, True])
def test_evaluating_between_epochs_leaves_dropout_replayable(tmp_path, persistent):
    texts = [{"input_ids": [1, n % 7, 3], "labels": [1, n % 7, 3]} for n in range(8)]

    def weights(start=None):
        torch.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=8, n_embd=4, n_head=1, n_layer=1)
        arguments = transformers.TrainingArguments(
            str(tmp_path),
            use_cpu=True,
            save_steps=1,
            eval_strategy="epoch",
            per_device_train_batch_size=4,
            dataloader_num_workers=int(persistent),
            dataloader_persistent_workers=persistent,
            disable_tqdm=True,
        )
        model = transformers.GPT2LMHeadModel(config)
        job = Dropping(model, arguments, train_dataset=texts, eval_dataset=texts)
        job.train(
            resume_from_checkpoint=start and str(tmp_path / f"checkpoint-{start}")
        )
        return torch.nn.utils.parameters_to_vector(model.parameters())

    whole = weights()
    assert [torch.equal(weights(start), whole) for start in (3, 2)] == [True, True]


def test_the_mixin_after_the_trainer_is_refused():
    with pytest.raises(TypeError, match="put it first"):
        type("Mine", (transformers.Trainer, Replayable), {})


def test_a_loader_whose_epochs_have_no_one_length_is_refused(tmp_path):
    job = trainer("causal", tmp_path, 4, max_steps=2)
    job.get_train_dataloader = lambda: TorchLoader(changed_run())
    with pytest.raises(TypeError, match="epochs of one length"):
        job.train()


def test_a_step_whose_samples_are_all_left_out_changes_no_weight(tmp_path):
    def weights(steps):
        job = trainer(
            "causal",
            tmp_path,
            4,
            window=1,
            max_steps=steps,
            lr_scheduler_type="constant",
        )
        loader = DataLoader(Dataset.of_source(job.train_dataset), 4)
        run = Run(loader, job.data_collator).then(1, without=range(4, 8))
        job.get_train_dataloader = lambda: TorchLoader(run)
        return trained(job)

    assert torch.equal(weights(2), weights(1))
