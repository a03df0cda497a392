"""Each task's `Schema`: the fields that it reads, their column names, and the columns that it refuses to ignore.

A field is something that a task needs, such as "prompt". A column is where a dataset keeps it, such as "question".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from litfeed.layouts.messages import CHAT_COLUMNS

Column = str | int
"""A name, a dotted path, or a position in a file with no header."""
Columns = Mapping[str, Column | Sequence[Column]]
"""Field → the column that holds it, or several columns whose texts are joined."""
Fields = Mapping[str, tuple[str, ...]]
"""Field → its aliases, the other column names under which it is found."""

FILE = "__file__"
"""The key under which litfeed adds the file's name to a row."""

CONTEXTS = ("context", "contexts", "passage", "passages", "evidence")
_CHOICE_COLUMNS = (
    *("choices", "options", "endings", "choice1", "choice2", "option1", "option2", "sol1", "sol2"),
    *("ending0", "ending1", "ending2", "ending3", "answera", "answerb", "answerc"),
)

# What a column holds, in the words of error messages.
CONTEXT = "a context"
MEDIA = "images or other media"
FLAG = "a flag or weight for training"
ANSWER = "the answer to the chat's last message"

MEANINGS = {
    **dict.fromkeys(CONTEXTS, CONTEXT),
    **dict.fromkeys(("history", "chat_history", "conversation_history"), "earlier turns"),
    **dict.fromkeys(_CHOICE_COLUMNS, "the choices of a question"),
    **dict.fromkeys(("image", "images", "image_url", "image_path", "pixel_values"), MEDIA),
    **dict.fromkeys(("audio", "audios", "video", "videos"), MEDIA),
    **dict.fromkeys(("weight", "loss_weight", "sample_weight", "loss_mask", "train", "trainable"), FLAG),
}
"""Column → what it holds, for columns that change what is trained. A task that does not read one refuses the row."""

GENERATION_MEANINGS = {
    **MEANINGS,
    **dict.fromkeys(("system", "system_prompt", "system_message"), "a system prompt"),
    **dict.fromkeys(("tools", "functions"), "tools"),
    "chat_template_kwargs": "settings for the chat template",
    "kto_tag": FLAG,
    **dict.fromkeys(("label", "loss", "loss_scale"), FLAG),
}
"""`MEANINGS` for tasks that train on an answer. `label` and `loss` are refused only where they are false."""

LIKELY_CONTEXTS = ("paragraph", "document", "documents", "article", "story", "background", "knowledge")
"""Columns that count as a context only if they hold prose. Many datasets keep an id or a number in them."""

BOOKKEEPING = (
    *("id", "idx", "index", "uid", "uuid", "guid", "key", "hash", "version", "split", "lang", "language"),
    *("url", "path", "file", "filename", "date", "time", "timestamp", "label", "category"),
)
"""Columns that are never guessed to be the text. They also count as suffixes, as in "doc_id"."""

NESTED_ROW_KEYS = ("paragraphs", "qas", "instances")
"""Keys under which SQuAD and Self-Instruct keep rows inside a row. These are always unfolded. Other keys are searched
for rows only if the row itself has nothing to read."""

OTHER_TASKS = {
    **dict.fromkeys(("chosen", "rejected"), "PreferenceDataModule"),
    **dict.fromkeys(CHAT_COLUMNS, "ChatDataModule"),
    "instruction": "InstructionDataModule",
}
"""Column → the DataModule to suggest when the one in use finds nothing to read."""


@dataclass(frozen=True)
class Schema:
    """Declares which columns a task reads. Any other column in a row is either refused or reported as unread.

    Args:
        fields: Each field, with its aliases.
        forms: For a task that takes several kinds of row, such as a chat or a question with an answer. Maps the field
            that marks each kind to the other fields that are read with it. The first marker with a value wins.
        keeps_numbers: The keys of `forms` whose rows also keep every numeric column, as tokenized rows do.
        presets: The `columns` mappings of published datasets. One applies to a row that has all of its columns and
            no other column for its fields.
        texts: The fields that make up the model's input. Several columns for one of them can be joined.
        context_field: The field to which a context is added.
        label_field: The field for which a list of columns means one column per class.
        meanings: The columns that are refused if they are left unread, each with a description of what it holds.
        unused: Columns of published datasets that this task has no use for. They are listed, but cause no warning.
        doubtful: Aliases that often mean something else. Using one is reported as a guess.
        verbatim: Fields that stay text even if they look like a list or a chat. That is reported as a guess.

    Example:
        >>> Schema(fields={"words": ("tokens",), "tags": ("ner_tags",)}).names
        ('words', 'tokens', 'tags', 'ner_tags')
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
        """Every column name that the task knows: its fields, their aliases and the columns of its presets."""
        aliases = [name for field_name, others in self.fields.items() for name in (field_name, *others)]
        in_presets = [str(column) for preset in self.presets for column in columns_in(preset)]
        return tuple(dict.fromkeys([*aliases, *in_presets]))


def is_internal_key(name: object) -> bool:
    """Whether litfeed itself added this key to a row, as it does `FILE`. Such keys are never reported as unread."""
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def as_list(columns: Column | Sequence[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(columns)


def columns_in(columns: Columns) -> list[Column]:
    """Return every column that a field mapping names."""
    return [column for named in columns.values() for column in as_list(named)]


# Fields and presets that several tasks share.
_SYSTEM_AND_TOOLS = {
    "system": ("system_prompt", "system_message", "systeminstruction", "system_instruction", "instructions"),
    "tools": ("functions",),
}
_BEDROCK_TOOLS = [{"tools": "toolconfig.tools"}]
_QUESTION_FIELDS = {
    "prompt": ("instruction", "question", "query", "problem"),
    "input": (),
    "context": CONTEXTS[1:],
    "history": ("chat_history", "conversation_history"),
    **_SYSTEM_AND_TOOLS,
}
_ANSWER_FIELD = {"completion": ("output", "response", "answer", "answers", "solution")}
_MESSAGES_FIELD = {"messages": CHAT_COLUMNS[1:]}
_REJECTED_ALIASES = ("rejected_response", "rejected_messages", "non_preferred_output")
_QUESTION_FORMS = {
    **dict.fromkeys(("prompt", "input"), (*_QUESTION_FIELDS, *_ANSWER_FIELD)),
    "completion": ("messages", *_QUESTION_FIELDS),  # where `columns` names an answer that follows a chat
    "context": (*_QUESTION_FIELDS, *_ANSWER_FIELD),
}
_TEXT_PRESETS = [{"text": "content"}]

INSTRUCTION = Schema(
    fields={**_QUESTION_FIELDS, **_ANSWER_FIELD},
    presets=_BEDROCK_TOOLS,
    texts=("prompt", "input", "context", "system"),
    context_field="input",
    meanings=GENERATION_MEANINGS,
    unused=("rejected", *_REJECTED_ALIASES),
)

CHAT = Schema(
    fields={**_MESSAGES_FIELD, **INSTRUCTION.fields},
    forms={"messages": tuple(_SYSTEM_AND_TOOLS), **_QUESTION_FORMS},
    presets=_BEDROCK_TOOLS,
    texts=INSTRUCTION.texts,
    context_field="input",
    meanings={**GENERATION_MEANINGS, **dict.fromkeys(("completion", *_ANSWER_FIELD["completion"]), ANSWER)},
    unused=INSTRUCTION.unused,
)

VISION_CHAT = Schema(
    fields={**CHAT.fields, "images": ("image",)},
    forms={form: (*others, "images") for form, others in CHAT.forms.items()},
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
        "rejected": _REJECTED_ALIASES,
        "label": ("kto_tag",),
    },
    forms={
        "chosen": ("rejected", "messages", *_QUESTION_FIELDS),
        "rejected": ("chosen", "completion", "messages", *_QUESTION_FIELDS),
        "label": ("completion", "messages", *_QUESTION_FIELDS),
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

_JIGSAW_LABELS = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]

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
        {"label": _JIGSAW_LABELS},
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
