from litfeed import InstructionDataModule
from tests.helpers import instruction_rows, tiny_tokenizer
from tests.sources.test_download import jsonl


def test_setup_alone_notices_a_changed_url(host):
    for count in (3, 5):
        host.files["/a.jsonl"] = jsonl(instruction_rows(count))
        assert len(InstructionDataModule(f"{host.url}/a.jsonl", tiny_tokenizer()).split("train")) == count
