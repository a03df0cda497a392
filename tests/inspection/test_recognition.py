import pytest

from litfeed import DataError
from litfeed.datamodules import DataModule
from litfeed.inspection.recognition import recognise_task
from tests.helpers import chat, tiny_tokenizer


@pytest.mark.parametrize(
    ("row", "task"),
    [
        ({"messages": chat("a", "b"), "prompt": "a", "id": "x"}, "Chat"),
        ({"messages": [{"role": "bot"}], "id": "x"}, "Chat"),
        ({"Instruction": "a", "Input": "", "Output": "b"}, "Instruction"),
        ({"question": "a", "answer": "b"}, "Instruction"),
        ({"text": "a", "source": "web"}, "Text"),
        ({"body": "a", "id": 1}, "Text"),
        ({"instruction": "a", "output": "b", "chosen": "b", "rejected": "c"}, "Preference"),
        ({"messages": chat("a", "b"), "label": True}, "Preference"),
        ({"question": "a", "label": "sea"}, "Classification"),
        ({"tokens": ["a"], "ner_tags": ["O"]}, "TokenClassification"),
        ({"article": "a", "highlights": "b"}, "Seq2Seq"),
        ({"editor": "a", "target": "b"}, "Editor"),
        ({"instruction": "a", "context": "b", "response": "c"}, "Instruction"),
        ({"instruction": "a", "instances": [{"input": "b", "output": "c"}]}, "Instruction"),
        ({"messages": chat("a", "b"), "rejected_response": "c"}, "Preference"),
        ({"question": "a", "passage": "b", "label": 1}, "Classification"),
    ],
)
def test_the_columns_tell_the_task(row, task):
    assert recognise_task(DataModule([row], tiny_tokenizer())).__name__ == f"{task}DataModule"


def test_columns_and_a_transform_count():
    rows, tokenizer = [{"q": "a", "a": "b"}], tiny_tokenizer()
    with pytest.raises(DataError, match='The columns "q", "a" do not tell the task'):
        recognise_task(DataModule(rows, tokenizer))
    mapped = DataModule(rows, tokenizer, columns={"prompt": "q", "completion": "a"})
    assert recognise_task(mapped).__name__ == "InstructionDataModule"
    transformed = DataModule(rows, tokenizer, transform=lambda row: {"messages": chat(*row.values())})
    assert recognise_task(transformed).__name__ == "ChatDataModule"
