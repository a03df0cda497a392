import pytest
import torch

from litfeed import DataError, InstructionDataModule
from litfeed.collators import PackingCollator, PaddingCollator, check_isolation
from litfeed.models import CausalLM
from litfeed.samplers import PackingSampler
from tests.helpers import Stranger, examples, instruction_rows, tiny_model, tiny_tokenizer, trainer


def packed(**options):
    return InstructionDataModule(
        instruction_rows(12, most=8), tiny_tokenizer(), sampler=PackingSampler(200, **options), row_ids=True
    )


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("row_length", [None, 64])
def test_packed_logits_and_loss_equal_separate_ones(kind, training, row_length):
    model, data = tiny_model(kind=kind).train(training), packed(row_length=row_length)
    alone = [{name: torch.tensor([values]) for name, values in example.items()} for example in examples(data)]
    for batch in data.loader():
        assert row_length is None or batch["input_ids"].shape == (3, 64)
        output, total = model(**batch), 0
        for segment, row in enumerate(batch["row_id"].tolist()):
            if row >= 0:
                separate = model(**alone[row], num_items_in_batch=1)
                torch.testing.assert_close(output.logits[batch["seq_idx"] == segment], separate.logits[0])
                total += separate.loss
        torch.testing.assert_close(output.loss, total / batch["num_items_in_batch"])


def test_the_probe_tells_a_leaking_model_from_a_sound_one():
    for dtype in (torch.float32, torch.bfloat16):
        check_isolation(model := tiny_model().to(dtype))
        assert model.training
    with pytest.raises(DataError, match="TokenBudgetSampler"):
        check_isolation(tiny_model(kind="bloom"))


def test_a_known_leak_is_refused_inside_a_users_module():
    with pytest.raises(DataError, match="bloom model lets packed examples see each other"):
        trainer(max_steps=1).fit(Stranger(kind="bloom"), packed())


def test_our_model_runs_the_probe():
    model = tiny_model(kind="bloom")
    model.config.model_type = "unheard-of"
    with pytest.raises(DataError, match="other logits"):
        trainer(max_steps=1).fit(CausalLM(model), packed())


def test_a_packing_sampler_with_a_padding_collator_is_refused_at_once():
    with pytest.raises(DataError, match="use PackingCollator"):
        InstructionDataModule("absent.jsonl", "absent", sampler=PackingSampler(), collator=PaddingCollator())


def test_collators_take_plain_dicts():
    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3], "score": 0.5}, {"input_ids": [4], "labels": [4], "score": 1}]
    padded = PaddingCollator(side="left", multiple_of=4, pad_token_id=9)(rows)
    assert {name: value.tolist() for name, value in padded.items()} == {
        "input_ids": [[9, 1, 2, 3], [9, 9, 9, 4]],
        "attention_mask": [[0, 1, 1, 1], [0, 0, 0, 1]],
        "labels": [[-100, -100, 2, 3], [-100] * 4],
        "score": [0.5, 1],
    }
    assert padded["attention_mask"].dtype == padded["input_ids"].dtype == torch.int64
    flat = PackingCollator(pad_token_id=9)(rows)
    assert flat["labels"].tolist() == [[-100, 2, 3, -100]] and flat["position_ids"].tolist() == [[0, 1, 2, 0]]
    assert flat["cu_seq_lens_q"].tolist() == [0, 3, 4] and "attention_mask" not in flat
