"""Which columns each task reads, under which names, and which it must not pass over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from litfeed.layouts.messages import CHAT_COLUMNS

Column = str | int
"""A name, a dotted path, or a position in a file with no header."""
Columns = Mapping[str, Column | Sequence[Column]]
"""A task's field → the column that holds it, or several whose texts are joined."""
Fields = Mapping[str, tuple[str, ...]]
"""Each field that a task reads → the other column names that stand for it."""

FILE = "__file__"
"""The key under which a row holds its file's name. Keys spelt like this are litfeed's own, and are never reported."""

CONTEXTS = ("context", "contexts", "passage", "passages", "evidence")
_CHOICES = (
    *("choices", "options", "endings", "choice1", "choice2", "option1", "option2", "sol1", "sol2"),
    *("ending0", "ending1", "ending2", "ending3", "answera", "answerb", "answerc"),
)

CONTEXT, MEDIA, FLAG = "a context", "images or other media", "a flag or weight for training"
ANSWER = "the answer to the chat's last message"

MEANINGS = {
    **dict.fromkeys(CONTEXTS, CONTEXT),
    **dict.fromkeys(("history", "chat_history", "conversation_history"), "earlier turns"),
    **dict.fromkeys(_CHOICES, "the choices of a question"),
    **dict.fromkeys(("image", "images", "image_url", "image_path", "pixel_values"), MEDIA),
    **dict.fromkeys(("audio", "audios", "video", "videos"), MEDIA),
    **dict.fromkeys(("weight", "loss_weight", "sample_weight", "loss_mask", "train", "trainable"), FLAG),
}
"""Columns that change what is trained. A task that does not read one refuses the row."""

GENERATION_MEANINGS = {
    **MEANINGS,
    **dict.fromkeys(("system", "system_prompt", "system_message"), "a system prompt"),
    **dict.fromkeys(("tools", "functions"), "tools"),
    "chat_template_kwargs": "settings for the chat template",
    "kto_tag": FLAG,
    **dict.fromkeys(("label", "loss", "loss_scale"), FLAG),
}
"""The same for tasks that train an answer. `label` and `loss` count only where they are false."""

LIKELY_CONTEXTS = ("paragraph", "document", "documents", "article", "story", "background", "knowledge")
"""Columns that are a context where they hold prose. Elsewhere they are an id or a number."""

BOOKKEEPING = (
    *("id", "idx", "index", "uid", "uuid", "guid", "key", "hash", "version", "split", "lang", "language"),
    *("url", "path", "file", "filename", "date", "time", "timestamp", "label", "category"),
)
"""Columns that are never guessed to be the text; nor is one whose name ends in "_" and one of these."""

NESTED = ("paragraphs", "qas", "instances")
"""Lists of rows inside a row, in SQuAD and Self-Instruct. Under any other key, rows are sought only if the row itself
has nothing to read."""

OTHER_TASKS = {
    **dict.fromkeys(("chosen", "rejected"), "PreferenceDataModule"),
    **dict.fromkeys(CHAT_COLUMNS, "ChatDataModule"),
    "instruction": "InstructionDataModule",
}
"""A column → the task to suggest when the one in use finds nothing to read."""


@dataclass(frozen=True)
class Schema:
    """What a task reads of a row. Whatever else the row holds is refused or reported.

    Args:
        fields: Every field, with its other names.
        forms: Where a task takes rows of several kinds: a field that tells the kind → the other fields read with it.
            The first whose field has a value is taken.
        keeps_numbers: The forms that also read every numeric column.
        presets: Published layouts, each as the `columns` that reads it. One applies to a row that has all of its
            columns, and no other column for its fields.
        texts: The fields that make up the model's input. Several columns for one of them can be joined.
        context_field: The field that a context is added to.
        label_field: The field for which several columns mean one column a class.
        meanings: The columns that are refused if they are left unread, and what each holds.
        unused: Columns that published data has and this task has no use for. They are named, with no warning.
        doubtful: Aliases that often mean something else, so that taking one is a guess.
        verbatim: The fields that are read as text even if they spell out a list or a chat, which is then a guess.
    """

    fields: Fields
    forms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    keeps_numbers: tuple[str, ...] = ()
    presets: Sequence[Columns] = ()
    texts: tuple[str, ...] = ()
    context_field: str | None = None
    label_field: str | None = None
    meanings: Mapping[str, str] = field(default_factory=lambda: MEANINGS)
    unused: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every column name that the task knows."""
        aliases = [name for own, others in self.fields.items() for name in (own, *others)]
        in_presets = [str(column) for preset in self.presets for column in columns_in(preset)]
        return tuple(dict.fromkeys([*aliases, *in_presets]))


def is_own_key(name: Any) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def as_list(columns: Column | Sequence[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(columns)


def columns_in(columns: Columns) -> list[Column]:
    return [column for named in columns.values() for column in as_list(named)]


_SETTING = {
    "system": ("system_prompt", "system_message", "systeminstruction", "system_instruction", "instructions"),
    "tools": ("functions",),
}
_BEDROCK_TOOLS = [{"tools": "toolconfig.tools"}]
_QUESTION = {
    "prompt": ("instruction", "question", "query", "problem"),
    "input": (),
    "context": CONTEXTS[1:],
    "history": ("chat_history", "conversation_history"),
    **_SETTING,
}
_ANSWER = {"completion": ("output", "response", "answer", "answers", "solution")}
_MESSAGES = {"messages": CHAT_COLUMNS[1:]}
_REJECTED = ("rejected_response", "rejected_messages", "non_preferred_output")
_QUESTION_FORMS = {
    **dict.fromkeys(("prompt", "input"), (*_QUESTION, *_ANSWER)),
    "completion": ("messages", *_QUESTION),  # where `columns` names an answer that follows a chat
    "context": (*_QUESTION, *_ANSWER),
}
_TEXT_PRESETS = [{"text": "content"}]

INSTRUCTION = Schema(
    fields={**_QUESTION, **_ANSWER},
    presets=_BEDROCK_TOOLS,
    texts=("prompt", "input", "context", "system"),
    context_field="input",
    meanings=GENERATION_MEANINGS,
    unused=("rejected", *_REJECTED),
)

CHAT = Schema(
    fields={**_MESSAGES, **INSTRUCTION.fields},
    forms={"messages": tuple(_SETTING), **_QUESTION_FORMS},
    presets=_BEDROCK_TOOLS,
    texts=INSTRUCTION.texts,
    context_field="input",
    meanings={**GENERATION_MEANINGS, **dict.fromkeys(("completion", *_ANSWER["completion"]), ANSWER)},
    unused=INSTRUCTION.unused,
)

VISION_CHAT = Schema(
    fields={**CHAT.fields, "images": ("image",)},
    forms={deciding: (*others, "images") for deciding, others in CHAT.forms.items()},
    presets=_BEDROCK_TOOLS,
    texts=CHAT.texts,
    context_field="input",
    meanings=CHAT.meanings,
    unused=CHAT.unused,
)

PREFERENCE = Schema(
    fields={
        **CHAT.fields,
        "chosen": ("chosen_response", "chosen_messages", "preferred_output"),
        "rejected": _REJECTED,
        "label": ("kto_tag",),
    },
    forms={
        "chosen": ("rejected", "messages", *_QUESTION),
        "rejected": ("chosen", "completion", "messages", *_QUESTION),
        "label": ("completion", "messages", *_QUESTION),
    },
    presets=_BEDROCK_TOOLS,
    texts=CHAT.texts,
    context_field="input",
    meanings=GENERATION_MEANINGS,
)

TEXT = Schema(
    fields={"text": (), "input_ids": ()},
    forms={"input_ids": (), "text": ()},
    keeps_numbers=("input_ids",),
    presets=_TEXT_PRESETS,
    verbatim=("text",),
    texts=("text",),
    context_field="text",
)

CALIBRATION = Schema(
    fields={**CHAT.fields, **TEXT.fields, "decoder_input_ids": ()},
    forms={
        "input_ids": ("decoder_input_ids",),
        "decoder_input_ids": (),
        "messages": CHAT.forms["messages"],
        "text": (),
        **_QUESTION_FORMS,
    },
    keeps_numbers=("input_ids", "decoder_input_ids"),
    presets=[*_TEXT_PRESETS, *_BEDROCK_TOOLS],
    verbatim=("text",),
    texts=("text", *CHAT.texts),
    context_field="text",
    # Nothing is trained, so a flag changes nothing.
    meanings={name: meaning for name, meaning in MEANINGS.items() if meaning != FLAG},
    unused=CHAT.unused,
)

_JIGSAW = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]

CLASSIFICATION = Schema(
    fields={
        "text": (
            *("sentence", "sentence1", "text1", "text_a", "premise", "question", "question1", "review", "tweet"),
            *("comment_text", "sentence_a"),
        ),
        "text_pair": ("sentence2", "text2", "text_b", "hypothesis", "question2", "sentence_b"),
        "label": ("labels", "category", "class", "intent", "sentiment", "score", "target", "gold_label"),
    },
    presets=[
        {"text": ["premise", "question"], "text_pair": ["choice1", "choice2"]},  # COPA
        {"text": "paragraph", "text_pair": ["question", "answer"]},  # MultiRC
        {"text": ["word", "sentence1"], "text_pair": "sentence2"},  # WiC
        {"text": "text", "text_pair": ["span1_text", "span2_text"]},  # WSC
        {"text": "question", "text_pair": "passage", "label": "answer"},  # BoolQ, outside SuperGLUE
        {"text": "question", "text_pair": "sentence"},  # QNLI
        {"text": "question", "text_pair": "answer"},  # WikiQA
        {"text": "prompt", "text_pair": "response"},  # HelpSteer
        {"text": "#1_string", "text_pair": "#2_string", "label": "quality"},  # MRPC's files
        {"text": "#1_string", "text_pair": "#2_string"},
        {"text": "question1", "text_pair": "question2", "label": "is_duplicate"},  # QQP's files
        {"text": "title", "text_pair": "content"},  # DBpedia, Amazon Polarity
        *({"text_pair": context} for context in CONTEXTS),  # BoolQ, FEVER
        *({"text": name} for name in ("query", "claim", "content")),
        {"label": _JIGSAW},
    ],
    texts=("text", "text_pair"),
    context_field="text_pair",
    label_field="label",
    doubtful=("category", "class", "score", "target"),
    verbatim=("text", "text_pair"),
    unused=("label_text", "sentence1_parse", "sentence2_parse", "sentence1_binary_parse", "sentence2_binary_parse"),
)

TAGGING = Schema(fields={"words": ("tokens",), "tags": ("ner_tags", "labels", "label", "ner")})

SEQ2SEQ = Schema(
    fields={
        "source": ("src", "input", "text", "document", "article", "dialogue", "question", "prompt", "instruction"),
        "context": CONTEXTS[1:],
        "target": ("tgt", "output", "summary", "highlights", "answer", "answers", "completion"),
    },
    presets=[{"target": "response"}],
    texts=("source", "context"),
    verbatim=("source", "target"),
    context_field="context",
    meanings=GENERATION_MEANINGS,
)

EDITOR = Schema(
    fields={"editor": ("editor_text",), "target": ("target_text",), "output": ()},
    texts=("editor", "target"),
    verbatim=("editor", "target", "output"),
    context_field="editor",
)

WIKIPEDIA = Schema(fields={"text": ()}, texts=("text",), context_field="text")

COUNTERFACT = Schema(
    fields={"requested_rewrite": (), "generation_continuations": (), "generation_prompts": ()},
    forms={"generation_continuations": ("requested_rewrite",), "generation_prompts": ("requested_rewrite",)},
    unused=("generation_prompts", "paraphrase_prompts", "neighborhood_prompts", "attribute_prompts"),
)
