"""Tiny Hugging Face jobs, for one process and for `torchrun`."""

import datasets
import numpy as np
import sentence_transformers
import tokenizers
import torch
import transformers
import trl
from sentence_transformers.sentence_transformer.losses import (
    MultipleNegativesRankingLoss,
)
from sentence_transformers.sentence_transformer.modules import StaticEmbedding

from runtime_train.pytorch.transformers import Replayable

from .jobs import WAYS

WORDS = 24


class Plain(Replayable, transformers.Trainer):
    pass


class Supervised(Replayable, trl.SFTTrainer):
    pass


class Sentences(Replayable, sentence_transformers.SentenceTransformerTrainer):
    pass


def tokenizer():
    words = ["[PAD]", "[EOS]", "[MASK]", *map(str, range(3, WORDS))]
    model = tokenizers.models.WordLevel({w: at for at, w in enumerate(words)}, "[PAD]")
    special = {"pad_token": "[PAD]", "eos_token": "[EOS]", "mask_token": "[MASK]"}
    inner = tokenizers.Tokenizer(model)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special)


def texts(size):
    """Of unequal lengths. Each begins with its own word."""
    rng = np.random.default_rng(0)
    rows = [[3 + at, *rng.integers(3, WORDS, rng.integers(2, 9))] for at in range(size)]
    return datasets.Dataset.from_dict({"input_ids": [list(map(int, r)) for r in rows]})


def tiny(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 1, "vocab_size": WORDS, "pad_token_id": 0}
    if kind == "masked":
        return transformers.BertForMaskedLM(transformers.BertConfig(**sizes))
    if kind == "labelled":
        dropouts = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        config = transformers.BertConfig(**sizes, **dropouts)
        return transformers.BertForSequenceClassification(config)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))


def sentence_trainer(settings, size, mixed):
    """It has batch samplers of its own, and another over the parts of a mixture."""
    torch.manual_seed(0)
    words = tokenizer().backend_tokenizer
    embedding = StaticEmbedding(words, embedding_dim=4)
    model = sentence_transformers.SentenceTransformer(modules=[embedding], device="cpu")
    left = [str(3 + at) for at in range(size)]
    right = [str(WORDS - 1 - at % 7) for at in range(size)]
    pairs = datasets.Dataset.from_dict({"anchor": left, "positive": right})
    if mixed:
        pairs = {"one": pairs.select(range(8)), "two": pairs.select(range(8, size))}
    return Sentences(
        model,
        sentence_transformers.SentenceTransformerTrainingArguments(**settings),
        pairs,
        loss=MultipleNegativesRankingLoss(model),
    )


def trainer(kind, folder, per_device, window=2, *, way=None, size=13, **options):
    """13 samples, 4 at a time: an epoch's last batch leaves a second rank idle."""
    settings = {
        "output_dir": str(folder),
        "use_cpu": True,
        "per_device_train_batch_size": per_device,
        "per_device_eval_batch_size": 2,
        "gradient_accumulation_steps": window,
        "num_train_epochs": 3,
        "optim": "sgd",
        "learning_rate": 0.5,
        "save_steps": 1,
        "logging_strategy": "no",
        "disable_tqdm": True,
        "report_to": [],
        "ddp_find_unused_parameters": False,
        **options,
    }
    if kind in ("sentences", "mixed sentences"):
        return sentence_trainer(settings, size, kind != "sentences")
    words, dataset = tokenizer(), texts(size)
    if kind == "supervised":
        ones = [[1] * len(row) for row in dataset["input_ids"]]
        dataset = dataset.add_column("attention_mask", ones)
        arguments = trl.SFTConfig(bf16=False, gradient_checkpointing=False, **settings)
        return Supervised(
            tiny(kind), arguments, train_dataset=dataset, processing_class=words
        )
    collator = transformers.DataCollatorForLanguageModeling(
        words, mlm=kind == "masked", mlm_probability=0.9, seed=1
    )
    if kind == "labelled":
        dataset = dataset.add_column("labels", [at % 2 for at in range(size)])
        collator = transformers.DataCollatorWithPadding(words)

    class OwnLoader(Plain):
        def get_train_dataloader(self):
            collate = {"collate" if way == "torch" else "collate_fn": collator}
            return self.accelerator.prepare(WAYS[way](dataset, 4, True, **collate))

    cls = OwnLoader if way else Plain
    return cls(
        tiny(kind), transformers.TrainingArguments(**settings), collator, dataset
    )


def trained(job, start=None):
    job.train(resume_from_checkpoint=start and str(start))
    return torch.nn.utils.parameters_to_vector(job.model.parameters()).detach()
