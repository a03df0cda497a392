"""A tiny model and its data for each supervised task."""

import transformers

from litfeed import ClassificationDataModule, Seq2SeqDataModule, TokenClassificationDataModule
from litfeed.models import Classifier, Seq2SeqLM, TokenClassifier
from tests.supervised import bert, labelled, saved_encoder, texts

# Each row fills a batch, so that two ranks need a filler.
ONE_A_BATCH = {"batch_size": 1}


def classifier(labels):
    data = ClassificationDataModule(labelled(labels), bert(), val_source=labelled(labels, seed=1), **ONE_A_BATCH)
    return Classifier(saved_encoder("bert", initializer_range=1.0), label_names=data.label_names), data


def tagger():
    rows = [{"words": text, "tags": [("O", "B-x")[len(word) % 2] for word in text.split()]} for text in texts(5)]
    data = TokenClassificationDataModule(rows, bert(), val_source=rows, **ONE_A_BATCH)
    return TokenClassifier(saved_encoder("bert", initializer_range=1.0), label_names=data.label_names), data


def translator():
    rows = [{"source": text, "target": text} for text in texts(5)]
    sizes = {"vocab_size": len(bert()), "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(**sizes, decoder_start_token_id=5)
    model = Seq2SeqLM(transformers.T5ForConditionalGeneration(config), max_new_tokens=3)
    return model, Seq2SeqDataModule(rows, bert(), val_source=rows, **ONE_A_BATCH)
