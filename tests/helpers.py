"""Real tokenizers, tiny models and small data for the tests."""

import functools
import json
import os
import random
from pathlib import Path

import tokenizers
import torch
import transformers
from lightning.pytorch import LightningModule, Trainer

ROOT = Path(__file__).parent.parent
SMOL, GPT2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2", "google-t5/t5-small"
BERT = "distilbert/distilbert-base-uncased"
TEXT = "the tide comes in twice a day and each wave leaves sand on grey rocks by our old harbour wall"
WORDS = TEXT.split()
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)


@functools.cache
def tokenizer(name):
    """Shared between tests, so never to be changed."""
    return transformers.AutoTokenizer.from_pretrained(name)


@functools.cache
def _tiny_definition(sentencepiece):
    if sentencepiece:
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
        steps = tokenizers.decoders
        backend.decoder = steps.Sequence(
            [steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse(), steps.Strip(" ", 1)]
        )
        alphabet = [chr(code) for code in range(33, 127)]
    else:
        backend = tokenizers.Tokenizer(tokenizers.models.BPE())
        backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = tokenizers.decoders.ByteLevel()
        alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator([" ".join(WORDS * 2), "user assistant system\n\n"], trainer)
    definition = json.loads(backend.to_str())
    if sentencepiece:
        vocabulary = definition["model"]["vocab"]
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    return json.dumps(definition)


def tiny_tokenizer(*, sentencepiece=False, template=CHATML, control=("<|im_start|>", "<|im_end|>")):
    """A new BPE tokenizer of a few hundred tokens. The SentencePiece kind adds BOS and a leading space."""
    backend = tokenizers.Tokenizer.from_str(_tiny_definition(sentencepiece))
    backend.add_special_tokens(["<s>", "</s>", *control])
    if sentencepiece:
        special = [("<s>", backend.token_to_id("<s>"))]
        backend.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=special)
    return transformers.TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def tiny_model(vocab_size=700, kind="llama", **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": vocab_size}
    if kind == "gpt2":
        sizes |= {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0}
    else:
        sizes |= {"intermediate_size": 32}
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes | settings))


def sentence(rng, most=20):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))


def instruction_rows(count, seed=0, most=20):
    rng = random.Random(seed)
    return [
        {"prompt": f"{row}: {sentence(rng, most)}?", "completion": " " + sentence(rng, most)} for row in range(count)
    ]


def chat(*texts, system=None):
    """Messages of a user and an assistant in turn."""
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def examples(data, split="train"):
    """A split's examples in order, as dicts of lists."""
    return list(data.split(split).take(torch.arange(len(data.split(split))).numpy()))


def shards(cache=None):
    """The shard files in a cache, by default the test's own. Each build writes files of other names."""
    return set(Path(cache or os.environ["LITFEED_CACHE"]).glob("entries-v2/*/*.shard"))


def tally(row):
    """A transform that notes each row it is given, from whichever process."""
    with Path("tally").open("a") as file:
        file.write(os.environ.get("RANK", "."))
    return row


def tallied():
    """A character for each row that `tally` has been given: the rank that encoded it, or a full stop."""
    return Path("tally").read_text() if Path("tally").exists() else ""


def trained_text(example, tokenizer):
    """The text of each run of trained tokens."""
    runs, previous = [], -100
    for label in example["labels"]:
        if label != -100:
            runs += [[]] if previous == -100 else []
            runs[-1].append(label)
        previous = label
    return [tokenizer.decode(run) for run in runs]


def row_ids(loader):
    return [batch["row_id"].tolist() for batch in loader]


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    return Trainer(**quiet | {"enable_checkpointing": False, "num_sanity_val_steps": 0} | options)


class Stranger(LightningModule):
    """A module that knows nothing of litfeed. It records the rows that it trains on."""

    def __init__(self, vocab_size: int = 700, kind: str = "llama", estimates: bool = False, lr: float = 0.1):
        super().__init__()
        self.model, self.estimates, self.lr = tiny_model(vocab_size, kind), estimates, lr
        self.seen, self.validations = [], 0

    def training_step(self, batch, batch_idx):
        self.seen.append(batch["row_id"].tolist() if "row_id" in batch else None)
        return self.model(**batch).loss

    def validation_step(self, batch, batch_idx):
        self.validations += batch_idx == 0
        self.log("val_loss", self.model(**batch).loss, batch_size=1)

    def predict_step(self, batch, batch_idx):
        return batch["attention_mask"].sum(dim=1)

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), self.lr, momentum=0.5)
