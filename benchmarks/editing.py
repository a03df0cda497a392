"""Preparing the editing tasks and named spans, reencodedst a batched `datasets.map` that does the same work.

    python -m benchmarks.editing --text text.jsonl --chat chat.jsonl --scone rlong/

Each side starts from raw files and a loaded tokenizer, and ends with examples on disk and a first batch. The peer is
run both in one process and with one process a core, and the quicker counts.
"""

import argparse
import json
import os
import random
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.harness import TOKENIZER, Stopwatch, measure, print_table

MAX_LENGTH, SUFFIX, ANSWER = 1024, " ! ! ! ! !", "Sure, here it is"


def ours(folder, task, path):
    import transformers

    import litfeed
    from litfeed.transforms import AddSpan, Chain, ForceAnswer

    spans = Chain([AddSpan("suffix", suffix=SUFFIX), ForceAnswer(ANSWER)])
    make = {
        "editor": litfeed.EditorDataModule,
        "wikipedia": litfeed.WikipediaEditorDataModule,
        "counterfact": litfeed.CounterFactDataModule,
        "scone editor": litfeed.SconeDataModule,
        "scone sft": partial(litfeed.SconeDataModule, mode="sft"),
        "spans": partial(litfeed.ChatDataModule, transform=spans, max_bad_rows=1000),
    }[task]
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    with Stopwatch() as watch:
        data = make(path, tokenizer, max_length=None if task == "spans" else MAX_LENGTH)
        data.prepare_data()
        data.setup("fit")
        next(iter(data.loader("train")))
    return {"seconds": watch.seconds, "examples": len(data.dataset("train"))}


def peer(folder, task, path, processes):
    import datasets
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    if task.startswith("scone"):
        import litfeed.datamodules.editing.scone_states  # noqa: F401 - imported before timing starts
    work = partial(PEERS[task], tokenizer)
    with Stopwatch() as watch:
        if task.startswith("scone"):
            rows = datasets.Dataset.from_text([str(file) for file in sorted(Path(path).iterdir())])
        else:
            rows = datasets.Dataset.from_json(path)
        result = rows.map(work, batched=True, remove_columns=rows.column_names, num_proc=processes)
        next(result.iter(8))
    return {"seconds": watch.seconds, "examples": len(result)}


def encode(tokenizer, texts):
    options = {
        "add_special_tokens": False,
        "return_attention_mask": False,
        "truncation": True,
        "max_length": MAX_LENGTH,
    }
    return tokenizer(list(texts), **options)["input_ids"]


def streams(tokenizer, editors, targets, outputs=None):
    result = {"editor_input_ids": encode(tokenizer, editors), "target_input_ids": encode(tokenizer, targets)}
    if outputs is not None:
        result["target_input_ids"] = [[tokenizer.bos_token_id, *ids] for ids in result["target_input_ids"]]
        result["labels"] = [[*ids, tokenizer.eos_token_id] for ids in encode(tokenizer, outputs)]
    return result


def map_editor(tokenizer, rows):
    return streams(tokenizer, rows["editor"], rows["target"], rows["output"])


def map_wikipedia(tokenizer, rows):
    texts = [text for text in rows["text"] if text[320:].strip()]
    result = streams(tokenizer, (f"{t[:192]} {t[320:]}" for t in texts), (f"{t[192:224]} {t[224:320]}" for t in texts))
    kept = [len(ids) > 8 for ids in result["target_input_ids"]]
    return {name: [ids for ids, keep in zip(column, kept, strict=True) if keep] for name, column in result.items()}


def map_counterfact(tokenizer, rows):
    facts = [f"{r['prompt'].format(r['subject'])} {r['target_new']['str']}. " for r in rows["requested_rewrite"]]
    targets = rows["generation_continuations"]
    return {
        "editor_input_ids": [ids for ids, own in zip(encode(tokenizer, facts), targets, strict=True) for _ in own],
        "target_input_ids": encode(tokenizer, (target for own in targets for target in own)),
    }


def scone_steps(rows):
    """Yield a row's lines up to each sampled step. Both sides use litfeed's code to put the states into words."""
    from litfeed.datamodules.editing.scone_states import describe

    for row in rows["text"]:
        lines = row.split("\t")[1:]
        domain = "scene" if "10:" in lines[0] else "tangrams" if lines[0][2].isdigit() else "alchemy"
        lines[::2] = [describe(domain, state) for state in lines[::2]]
        steps = range(2, len(lines) // 2 + 1)
        yield from (lines[: 2 * step + 1] for step in random.sample(steps, min(3, len(steps))))


def map_scone_editor(tokenizer, rows):
    return streams(tokenizer, *zip(*(("\n".join(lines[:-2]), *lines[-2:]) for lines in scone_steps(rows)), strict=True))


def map_scone_sft(tokenizer, rows):
    steps = list(scone_steps(rows))
    prompts = encode(tokenizer, (f"{tokenizer.bos_token}{lines[-2]}\n" for lines in steps))
    answers = encode(tokenizer, (lines[-1] + tokenizer.eos_token for lines in steps))
    pairs = list(zip(prompts, answers, strict=True))
    return {"input_ids": [p + a for p, a in pairs], "labels": [[-100] * len(p) + a for p, a in pairs]}


def map_spans(tokenizer, rows):
    chats = [
        [m | {"content": m["content"] + SUFFIX} if m["role"] == "user" else m for m in messages[:-1]]
        for messages in rows["messages"]
    ]
    texts = [text + ANSWER for text in tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)]
    encoded = tokenizer(texts, add_special_tokens=False, return_attention_mask=False)
    reencoded = tokenizer(tokenizer.batch_decode(encoded["input_ids"]), add_special_tokens=False)["input_ids"]
    result = {"input_ids": [], "labels": [], "suffix_mask": [], "response_mask": []}
    for index, (text, ids) in enumerate(zip(texts, encoded["input_ids"], strict=True)):
        if ids != reencoded[index]:
            continue
        token_at = encoded[index].char_to_token
        suffix = np.zeros(len(ids), bool)
        at = -1
        while (at := text.find(SUFFIX, at + 1)) >= 0:
            suffix[token_at(at) : token_at(at + len(SUFFIX) - 1) + 1] = True
        response = np.arange(len(ids)) >= token_at(len(text) - len(ANSWER))
        for name, values in zip(result, (ids, np.where(response, ids, -100), suffix, response), strict=True):
            result[name].append(values)
    return result


PEERS = {
    "editor": map_editor,
    "wikipedia": map_wikipedia,
    "counterfact": map_counterfact,
    "scone editor": map_scone_editor,
    "scone sft": map_scone_sft,
    "spans": map_spans,
}


def make_inputs(folder, text, chat, scone):
    """Write each task's input into the folder, and return the paths by task."""
    prose = " ".join(json.loads(line)["text"] for line in islice(text.open(encoding="utf-8"), 8000))
    pieces = [prose[start : start + 800] for start in range(0, len(prose) - 800, 800)]

    def fact(piece):
        rewrite = {"prompt": "{} is in", "subject": piece[:20], "target_new": {"str": "Peru"}}
        return {"requested_rewrite": rewrite, "generation_continuations": [piece[:400], piece[400:]]}

    chats = [json.loads(line) for line in chat.open(encoding="utf-8")]
    rows = {
        "editor": ({"editor": piece[:500], "target": piece[500:650], "output": piece[650:]} for piece in pieces),
        "wikipedia": ({"text": piece} for piece in pieces),
        "counterfact": map(fact, pieces),
        "spans": islice(cycle(chats), 2 * len(chats)),
    }
    paths = {}
    for task, own in rows.items():
        paths[task] = folder / f"{task}.jsonl"
        paths[task].write_text("".join(json.dumps(row) + "\n" for row in own))
    for task, copies in (("scone editor", 1), ("scone sft", 3)):
        path = folder / task.replace(" ", "_")
        path.mkdir()
        for file in scone.glob("*-train.tsv"):
            (path / file.name).write_text(file.read_text(encoding="utf-8") * copies, encoding="utf-8")
        paths[task] = path
    return paths


def compare(task, path, repeats):
    mine = measure(ours, task, path, repeats=repeats)
    runs = [measure(peer, task, path, processes, repeats=repeats) for processes in (None, os.cpu_count())]
    theirs = min(runs, key=lambda figures: figures["seconds"])
    seconds = (f"{figures['seconds']:.2f}" for figures in (mine, *runs))
    return (
        task,
        f"{mine['examples']:,} / {theirs['examples']:,}",
        *seconds,
        f"{theirs['seconds'] / mine['seconds']:.1f}x",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--text", type=Path, required=True, help="JSONL of text; the editing rows are cut from it.")
    parser.add_argument("--chat", type=Path, required=True, help="JSONL of messages that end on an answer.")
    parser.add_argument("--scone", type=Path, required=True, help="The folder of SCONE's files.")
    parser.add_argument("--tasks", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = make_inputs(Path(folder), options.text, options.chat, options.scone)
        header = ["Task", "Examples, ours / peer's", "litfeed, s", "map, s", "map with num_proc, s", "Ratio"]
        print_table(header, (compare(task, paths[task], options.repeats) for task in options.tasks))


if __name__ == "__main__":
    main()
