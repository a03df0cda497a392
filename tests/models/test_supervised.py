import numpy as np
import pytest
import torch
import transformers

from litfeed import ClassificationDataModule, DataError, Seq2SeqDataModule, TokenClassificationDataModule
from litfeed.models import Classifier, Seq2SeqLM, TokenClassifier
from litfeed.models.metrics import EntityF1
from litfeed.models.rouge import Rouge
from tests.helpers import trainer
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


TASKS = {
    "one class": (lambda: classifier("abcab"), {"accuracy", "f1"}),
    "several classes": (lambda: classifier([["a"], ["a", "b"], [], ["b"], ["c"]]), {"accuracy", "f1"}),
    "number": (lambda: classifier([0.5, 1, 4, 2.5, 3]), {"pearson", "spearman"}),
    "tags": (tagger, {"accuracy", "precision", "recall", "f1"}),
    "seq2seq": (translator, {"perplexity", "rouge1", "rouge2", "rougeL"}),
}


@pytest.mark.parametrize("task", TASKS)
def test_two_ranks_with_a_filler_report_what_one_does(task):
    make, names = TASKS[task]
    model, data = make()
    [alone] = trainer().validate(model, data, verbose=False)
    [shared] = trainer(devices=2, strategy="ddp_fork").validate(model, data, verbose=False)
    assert {f"val_{name}" for name in ("loss", *names)} <= alone.keys()
    assert shared == pytest.approx(alone, rel=1e-4)


def test_metrics_are_those_of_the_predictions():
    model, data = classifier(labels := [0.5, 1, 4, 2.5, 3])
    batches = trainer().predict(model, ClassificationDataModule(labelled(labels, seed=1), bert()))
    made = [value for _, value in sorted((row["row_id"], row["prediction"]) for rows in batches for row in rows)]
    [metrics] = trainer().validate(model, data, verbose=False)
    assert metrics["val_pearson"] == pytest.approx(np.corrcoef(made, labels)[0, 1], abs=1e-4)
    assert metrics["val_loss"] == pytest.approx(np.square(np.subtract(made, labels)).mean(), rel=1e-4)


def test_a_filler_moves_no_weight(monkeypatch):
    model, data = classifier("ab")
    monkeypatch.setattr(model, "log", lambda *_, **__: None)
    batch = next(iter(data.loader()))
    assert model.training_step(batch | {"row_id": torch.tensor([-1])}, 0) == 0 < model.training_step(batch, 0)


def test_classes_in_another_order_are_refused():
    folder = saved_encoder("bert", id2label={0: "YES", 1: "NO"})
    with pytest.raises(DataError, match=r"label_names=\['yes', 'no'\]"):
        Classifier(folder, label_names=["no", "yes"])
    with pytest.raises(DataError, match="the same label_names"):
        trainer().fit(Classifier(folder), ClassificationDataModule(labelled(["YES", "NO"]), bert()))


@pytest.mark.parametrize(
    ("made", "wanted", "precision", "recall"),
    [
        ("B-a I-a O B-b", "B-a I-a I-a B-b", 1 / 2, 1 / 2),
        ("I-a I-a B-a I-b", "B-a I-a B-a B-b", 1, 1),
        ("S-a B-a E-a S-a", "S-a B-a I-a E-a", 1 / 3, 1 / 2),
        ("O O", "a a", 0, 0),
    ],
)
def test_entities_count_only_when_whole(made, wanted, precision, recall):
    names = sorted({*made.split(), *wanted.split()})
    tags = [torch.tensor([names.index(tag) for tag in text.split()] * 2) for text in (made, wanted)]
    found = EntityF1(names)(*tags, [len(made.split())] * 2)
    assert (found["precision"], found["recall"]) == pytest.approx((precision, recall))


@pytest.mark.parametrize(
    ("made", "wanted", "scores"),
    [
        ("The tide comes in.", "in the tide goes", (3 / 4, 1 / 3, 2 / 4)),
        ("潮来了", "潮来", (4 / 5, 2 / 3, 4 / 5)),
        ("किताब है", "किताब थी", (1 / 2, 0, 1 / 2)),
        ("", "tide", (0, 0, 0)),
    ],
)
def test_rouge(made, wanted, scores):
    assert tuple(Rouge()([made], [wanted]).values()) == pytest.approx(scores)
