"""The options that say how a chat is rendered and which of its tokens are trained."""

import dataclasses
import datetime
import os
from pathlib import Path
from typing import Any, Literal

from litfeed.chat.reader import ChatReader
from litfeed.errors import DataError, check_choice, excerpt
from litfeed.preparation.leftovers import Leftovers
from litfeed.tokenization import Engine


@dataclasses.dataclass(kw_only=True, eq=False)
class TemplateOptions:
    """Options of every task that renders a chat template.

    Args:
        chat_template: A Jinja template, or the path of a file that holds one. By default the tokenizer's own is used.
        chat_template_kwargs: Extra variables for the template, such as `{"enable_thinking": False}`.
        date: The date that a template prints as today's, as a date or as `YYYY-MM-DD`. It is fixed so that the token
            ids do not change from one day to the next.
    """

    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    date: str | datetime.date = "2025-01-01"

    def chat_options(self, **fixed: Any) -> "ChatOptions":
        """Return this object's chat options, checked and with a template file read.

        Args:
            fixed: Values that the task sets, which replace the object's own.
        """
        names = [field.name for field in dataclasses.fields(ChatOptions)]
        values = {name: getattr(self, name) for name in names if hasattr(self, name)}
        options = ChatOptions(**values | fixed)
        check_choice("train_on", options.train_on, "assistant", "last", "all")
        check_choice("history", options.history, "exact", "single")
        check_choice("reasoning", options.reasoning, "keep", "drop")
        try:
            options.date = datetime.datetime.fromisoformat(str(self.date)).isoformat()
        except ValueError:
            raise DataError(f"date is {excerpt(self.date)}; expected YYYY-MM-DD.") from None
        if self.chat_template is not None:
            options.chat_template = _template_source(os.fspath(self.chat_template))
        return options


@dataclasses.dataclass(kw_only=True, eq=False)
class ChatOptions(TemplateOptions):
    """Options of the tasks that train on whole chats.

    Args:
        train_on: Which tokens are trained: every `assistant` turn, only the `last` one, or `all` tokens, which also
            keeps each chat in one example.
        history: What to do when the template rewrites earlier turns, as by stripping their reasoning. `exact` starts a
            new example, so that each turn is trained in the context it has at inference. `single` keeps one example
            per chat, and trains the earlier turns as the last turn's context shows them.
        reasoning: Whether to `keep` the reasoning in assistant messages and train on it, or to `drop` it.
    """

    train_on: Literal["assistant", "last", "all"] = "assistant"
    history: Literal["exact", "single"] = "exact"
    reasoning: Literal["keep", "drop"] = "keep"

    def template_for(self, engine: Engine) -> str | dict[str, str] | None:
        """Return the source of the template in use. A tokenizer may have several, by name."""
        return (
            self.chat_template or (engine.processor or engine.tokenizer).chat_template or engine.tokenizer.chat_template
        )

    def reader(self, engine: Engine, leftovers: Leftovers, untrained: bool, *, media: bool = False) -> ChatReader:
        """Return a reader for chats that will be rendered with these options.

        Args:
            engine: The tokenizer.
            leftovers: Refuses or reports the keys that are not read.
            untrained: Whether the chats are only given to a model, as prompts or for calibration.
            media: Whether messages may hold images.
        """
        template = str(self.template_for(engine) or "")
        return ChatReader(leftovers, template, media, trains_all=self.train_on == "all" and not untrained)


def _template_source(template_or_path: str) -> str:
    if "{" in template_or_path:
        return template_or_path
    path = Path(template_or_path).expanduser()
    if not path.is_file():
        given = excerpt(template_or_path, 200)
        raise DataError(f"chat_template is {given}, which is neither a file nor a Jinja template.")
    return path.read_text(encoding="utf-8-sig")
