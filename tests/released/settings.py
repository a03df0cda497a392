"""The data behind the stored positions. It uses only what 0.1.0 had, and never changes."""

import random

from litfeed import (
    CalibrationDataModule,
    ChatDataModule,
    DataModule,
    EditorDataModule,
    Encoder,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    Source,
    TextDataModule,
    TokenClassificationDataModule,
)
from litfeed.collators import MaskedLMCollator
from tests.helpers import BERT, GPT2, SMOL, T5, WORDS, tokenizer


class TwoStreams(Encoder):
    fields = {"text": ()}

    def encode_row(self, record):
        ids = self.tokenizer.encode(record["text"])
        return {"input_ids": ids, "other_input_ids": ids[::2], "weights": [0.5] * len(ids), "size": len(ids)}


def rows(*fields, count=30, seed=0):
    rng = random.Random(seed)
    return [
        {field: " ".join(WORDS[int(rng.random() * len(WORDS))] for _ in range(2 + n % 7)) for field in fields}
        for n in range(count)
    ]


def chats():
    roles = ("user", "assistant")
    return [{"messages": [{"role": role, "content": row[role]} for role in roles]} for row in rows(*roles)]


def tagged():
    sentences = [row["text"].split() for row in rows("text")]
    return [{"words": words, "tags": ["B-SEA" if word == "tide" else "O" for word in words]} for words in sentences]


def mixture(*fields):
    return [Source(rows(*fields), weight=3), Source(rows(*fields, count=11, seed=1), weight=1)]


SETTINGS = {
    "mixture": lambda: (InstructionDataModule, mixture("prompt", "completion"), GPT2, {"val_size": 0.1}),
    "windows": lambda: (TextDataModule, rows("text"), GPT2, {"max_length": 8, "val_size": 0.2}),
    "mixed windows": lambda: (TextDataModule, mixture("text"), GPT2, {"max_length": 8, "epoch_tokens": 150}),
    "masked": lambda: (TextDataModule, rows("text"), BERT, {"max_length": 8, "collator": MaskedLMCollator()}),
    "chat": lambda: (ChatDataModule, chats(), SMOL, {"max_length": 44, "overflow": "truncate"}),
    "preference": lambda: (PreferenceDataModule, rows("prompt", "chosen", "rejected"), GPT2, {}),
    "seq2seq": lambda: (Seq2SeqDataModule, rows("source", "target"), T5, {"max_length": 6}),
    "tagging": lambda: (TokenClassificationDataModule, tagged(), BERT, {}),
    "editor": lambda: (EditorDataModule, rows("editor", "target", "output"), GPT2, {"max_length": 6}),
    "calibration": lambda: (CalibrationDataModule, rows("text"), GPT2, {"num_samples": 20}),
    "own encoder": lambda: (DataModule, rows("text"), GPT2, {"encoder": TwoStreams()}),
}


def make_loader(name):
    task, source, model, options = SETTINGS[name]()
    return task(source, tokenizer(model), batch_size=3, row_ids=True, **options).loader("train")


def served(loader):
    """The rest of the epoch: each example's source, row, and first tokens, which tell a row's windows apart."""
    found = []
    for batch in loader:
        ids = batch.get("input_ids", batch.get("target_input_ids"))[:, :2].tolist()
        found += zip(batch["source_id"].tolist(), batch["row_id"].tolist(), ids, strict=True)
    return [[source, row, *ids] for source, row, ids in found]
