"""How a chat is rendered and which of it is trained."""

import dataclasses
import datetime
import os
from pathlib import Path
from typing import Any, Literal

from litfeed.chat.reading import ChatReader
from litfeed.errors import DataError, check_choice, excerpt
from litfeed.preparation.leftovers import Leftovers
from litfeed.tokenization import Engine


@dataclasses.dataclass(kw_only=True, eq=False)
class TemplateOptions:
    chat_template: str | None = None
    """A Jinja template, or the path of one, to use instead of the tokenizer's."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Variables for the template, such as `enable_thinking`."""
    date: Any = "2025-01-01"
    """The date that a template prints as today's, as YYYY-MM-DD."""

    def chat_options(self, **fixed: Any) -> "ChatOptions":
        """The chat options among this object's, and those that the task fixes: checked, with a template file read."""
        names = [field.name for field in dataclasses.fields(ChatOptions)]
        options = ChatOptions(**{name: getattr(self, name) for name in names if hasattr(self, name)} | fixed)
        check_choice("train_on", options.train_on, "assistant", "last", "all")
        check_choice("history", options.history, "exact", "single")
        check_choice("reasoning", options.reasoning, "keep", "drop")
        try:
            options.date = datetime.datetime.fromisoformat(str(self.date)).isoformat()
        except ValueError:
            raise DataError(f"date is {excerpt(self.date)}; expected YYYY-MM-DD.") from None
        if self.chat_template is not None and "{" not in (path := os.fspath(self.chat_template)):
            if not Path(path).expanduser().is_file():
                raise DataError(f"chat_template is {excerpt(path, 200)}, which is neither a file nor a Jinja template.")
            options.chat_template = Path(path).expanduser().read_text(encoding="utf-8-sig")
        return options


@dataclasses.dataclass(kw_only=True, eq=False)
class ChatOptions(TemplateOptions):
    train_on: Literal["assistant", "last", "all"] = "assistant"
    """Train every assistant turn, the last one, or every token."""
    history: Literal["exact", "single"] = "exact"
    """Where a template rewrites earlier turns: start a new example, or keep to one example a chat."""
    reasoning: Literal["keep", "drop"] = "keep"
    """Whether the reasoning in the data is trained."""

    def template_for(self, engine: Engine) -> str | dict[str, str] | None:
        """The source of the template in use, or of each of several by name."""
        return (
            self.chat_template or (engine.processor or engine.tokenizer).chat_template or engine.tokenizer.chat_template
        )

    def reader(self, engine: Engine, leftovers: Leftovers, untrained: bool, *, media: bool = False) -> ChatReader:
        """Args:
        untrained: Whether the chats are only given to a model, as prompts or for calibration.
        """
        template = str(self.template_for(engine) or "")
        return ChatReader(leftovers, template, media, trains_all=self.train_on == "all" and not untrained)
