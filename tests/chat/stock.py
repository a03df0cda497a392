"""The stock templates that the installed `trl` carries, and chats to try on them."""

import importlib.util
import re
from pathlib import Path

from litfeed.chat import ChatOptions, ChatReader, ChatTokenizer
from litfeed.events import RowEvents
from litfeed.tokenization import Engine
from tests.helpers import chat, tiny_tokenizer

FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.jinja")) if "_training" not in path.stem}

PLACE = {"type": "object", "properties": {"place": {"type": "string", "description": "Where"}}, "required": ["place"]}
TOOLS = [{"type": "function", "function": {"name": "tide_table", "description": "High water", "parameters": PLACE}}]


def calling(*places):
    functions = [{"name": "tide_table", "arguments": {"place": place}} for place in places]
    calls = [{"id": f"abcdefgh{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    results = [
        {"role": "tool", "name": "tide_table", "tool_call_id": call["id"], "content": f"{place} at noon"}
        for call, place in zip(calls, places, strict=True)
    ]
    asked, answered, *more = chat("When is high water?", "At midday.", "Thanks then", "Gladly done.")
    return [asked, {"role": "assistant", "content": "", "tool_calls": calls}, *results, answered, *more]


PLAIN = chat("Capital of France?", "Paris is.", "And of Peru?", "Lima is.")
CHATS = {
    "plain": (PLAIN, None),
    "system": ([{"role": "system", "content": "Be very brief."}, *PLAIN], None),
    "tool": (calling("Dover"), TOOLS),
    "parallel": (calling("Dover", "Brest"), TOOLS),
    "reasoning": ([m | {"reasoning_content": f"Recall fact {n}."} if n % 2 else m for n, m in enumerate(PLAIN)], None),
}


def tokenizer_for(template):
    """Whatever looks like a control token in the template is one, as in the model's own tokenizer."""
    control = re.findall(r"<[^<>\s'\"{}]*(?:[|｜_]|think)[^<>\s'\"{}]*>|\[/?[A-Z_]{4,}\]", template)
    roles = [f"<|{role}|>" for role in ("system", "user", "assistant")]
    return tiny_tokenizer(template=template, control=sorted({*control, *roles}))


def encode(tokenizer, messages, tools=None, **options):
    """A chat's examples, and the causes for which it was refused."""
    chats = ChatTokenizer(Engine(tokenizer), ChatOptions(**options).chat_options())
    made = chats.encode([ChatReader().read_chat(messages, tools)], events := RowEvents()).with_labels()
    return list(made), [event.cause for _, event in events if event.status == "bad"]
