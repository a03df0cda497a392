import json

import datasets

from litfeed import TextDataModule
from tests.helpers import examples, tiny_tokenizer


def test_a_stream_of_remote_files_is_known_by_their_versions(serve, tmp_path):
    lines = [json.dumps({"text": "tide"})] * 30

    def answer(request):
        return 200, {"ETag": f'"{len(lines)}"'}, "\n".join(lines).encode()

    def make_data():
        data = TextDataModule(stream, tiny_tokenizer(), join=False)
        data.prepare_data()
        return data

    url = f"{serve(answer).url}/a.jsonl"
    stream = datasets.load_dataset("json", data_files=url, streaming=True, split="train", cache_dir=tmp_path / "hf")
    stream = stream.map(lambda row: row)
    assert len(examples(make_data())) == 30
    assert not make_data().entries()[0].entry.parts[0].is_live
    lines.append(lines[0])
    assert len(examples(make_data())) == 31
