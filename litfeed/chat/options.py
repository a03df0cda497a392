"""How a chat is rendered and which of it is trained."""

import dataclasses
import datetime
import os
from pathlib import Path
from typing import Any, Literal

from litfeed.errors import DataError, check_choice, excerpt


@dataclasses.dataclass(kw_only=True, eq=False)
class ChatOptions:
    chat_template: str | None = None
    """A Jinja template, or the path of one, to use instead of the tokenizer's."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Variables for the template, such as `enable_thinking`."""
    date: Any = "2025-01-01"
    """The date that a template prints as today's, as YYYY-MM-DD."""
    train_on: Literal["assistant", "last", "all"] = "assistant"
    """Train every assistant turn, the last one, or every token."""
    history: Literal["exact", "single"] = "exact"
    """Where a template rewrites earlier turns: start a new example, or keep to one example a chat."""
    reasoning: Literal["keep", "drop"] = "keep"
    """Whether the reasoning in the data is trained."""

    def chat_options(self) -> "ChatOptions":
        """These options alone, checked, with a template's path replaced by its text."""
        check_choice("train_on", self.train_on, "assistant", "last", "all")
        check_choice("history", self.history, "exact", "single")
        check_choice("reasoning", self.reasoning, "keep", "drop")
        options = ChatOptions(**{field.name: getattr(self, field.name) for field in dataclasses.fields(ChatOptions)})
        try:
            options.date = datetime.datetime.fromisoformat(str(self.date)).isoformat()
        except ValueError:
            raise DataError(f"date is {excerpt(self.date)}; expected YYYY-MM-DD.") from None
        if self.chat_template is not None and "{" not in (path := os.fspath(self.chat_template)):
            if not Path(path).expanduser().is_file():
                raise DataError(f"chat_template is {excerpt(path, 200)}, which is neither a file nor a Jinja template.")
            options.chat_template = Path(path).expanduser().read_text(encoding="utf-8-sig")
        return options
