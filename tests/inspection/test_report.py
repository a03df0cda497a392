import io
import json
from html.parser import HTMLParser

import pytest
from rich.console import Console

from litfeed import InstructionDataModule, Source
from litfeed.inspection import inspect
from tests.helpers import instruction_rows, tiny_tokenizer, write_jsonl

UNRULY = "<script>alert(1)</script> [red]a[/b] :smile: {{ 7 * 7 }} \x1b[2J\x9b\u202e"
SHOWN = r"<script>alert(1)</script> [red]a[/b] :smile: {{ 7 * 7 }} \x1b[2J\x9b\u202e"


@pytest.fixture
def report():
    """The text stands in an example, in the cause of a bad row, and in part in the file's name."""
    rows = [{"prompt": "tide ", "completion": UNRULY}, {"prompt": "wave", "completion": ["<img src=x>[/b]"]}]
    return inspect(InstructionDataModule(write_jsonl("<i>\x1b.jsonl", rows), tiny_tokenizer()))


def test_plain_text_marks_what_is_trained(report):
    assert f"tide ⟦{SHOWN}</s>⟧" in str(report)
    assert "\x1b" not in str(report)


def test_a_terminal_gets_colour_and_none_of_the_datas_codes(report):
    console = Console(file=io.StringIO(), force_terminal=True, color_system="standard", no_color=False, width=200)
    console.print(report)
    text = console.file.getvalue()
    assert f"\x1b[32m{SHOWN}\x1b[0m" in text
    assert not any(code in text for code in ("\x1b[2J", "\x1b.", "\x9b", "\u202e"))


@pytest.mark.parametrize("form", ["to_html", "_repr_html_"])
def test_the_page_holds_the_data_as_text_and_loads_nothing(report, form):
    tags, attributes, texts = set(), set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (tags.add(tag), attributes.update(dict(pairs)))
    parser.handle_data = texts.append
    parser.feed(getattr(report, form)())
    assert SHOWN in texts
    assert r"<i>\x1b.jsonl" in texts
    assert not tags & {"script", "img", "i", "link"}
    assert not attributes & {"src", "href"}
    assert ("body" in tags) == (form == "to_html")


def test_json_keeps_the_data_exactly(report):
    assert "\x9b" not in report.to_json()
    parsed = json.loads(report.to_json())
    assert parsed["ok"] is False
    assert parsed["examples"][0]["columns"]["input_ids"][1]["text"] == UNRULY


def test_a_narrow_terminal_crops_no_figure():
    sources = [Source(write_jsonl(f"a_long_name_{n}.jsonl", instruction_rows(n)), weight=1) for n in (200, 30)]
    report = inspect(InstructionDataModule(sources, tiny_tokenizer(), val_size=9, test_size=9, max_length=50))
    console = Console(file=io.StringIO(), width=60)
    console.print(report)
    words = console.file.getvalue().split()
    for portion in report.splits[:2]:
        assert {portion.source, f"{portion.tokens:,}", f"{portion.repeats:.2f}×"} <= set(words)
    assert {"duplicates", "repeats", "efficiency"} <= set(words)
