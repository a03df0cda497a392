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
        chat_template: A Jinja template, the path of a file that holds one, or the name of one of the tokenizer's. By
            default the tokenizer's own is used.
        chat_template_kwargs: Extra variables for the template, such as `{"enable_thinking": False}`.
        date: The date that a template prints as today's, as a date or as `YYYY-MM-DD`. It is fixed so that the token
            ids do not change from one day to the next.
    """

    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    date: str | datetime.date = "2025-01-01"

    def chat_options(self, **fixed: Any) -> "ChatOptions":
        """Return this object's chat options, checked and with a template's file or name looked up.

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
            options.chat_template = self._template_source(os.fspath(self.chat_template))
        return options

    def _template_source(self, given: str) -> str:
        if "{" in given:
            return given
        engine = getattr(self, "engine", None)  # a DataModule has one
        own = None if engine is None else own_templates(engine)
        named = own if isinstance(own, dict) else {}
        if given in named:
            return named[given]
        path = Path(given).expanduser()
        if not path.is_file():
            names = f" The tokenizer's templates are named {excerpt(sorted(named), 200)}." if named else ""
            raise DataError(
                f"chat_template is {excerpt(given, 200)}, which is neither a file nor a Jinja template.{names}"
            )
        return path.read_text(encoding="utf-8-sig")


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
        return self.chat_template or own_templates(engine)

    def templates_in_use(self, engine: Engine) -> dict[str, str]:
        """Return those that `apply_chat_template` would choose from: "default", and "tool_use" for chats with tools."""
        template = self.template_for(engine)
        if not isinstance(template, dict):
            return {"default": template} if template else {}
        is_processors = engine.processor is not None and engine.processor.chat_template
        names = ("default",) if is_processors else ("default", "tool_use")  # a processor never picks by the tools
        return {name: template[name] for name in names if name in template}

    def reader(self, engine: Engine, leftovers: Leftovers, untrained: bool, *, media: bool = False) -> ChatReader:
        """Return a reader for chats that will be rendered with these options.

        Args:
            engine: The tokenizer.
            leftovers: Refuses or reports the keys that are not read.
            untrained: Whether the chats are only given to a model, as prompts or for calibration.
            media: Whether messages may hold images.
        """
        template = "\n".join(self.templates_in_use(engine).values())
        return ChatReader(leftovers, template, media, trains_all=self.train_on == "all" and not untrained)


def own_templates(engine: Engine) -> str | dict[str, str] | None:
    """Return the processor's template, or else the tokenizer's. Either may have several, by name."""
    return (engine.processor or engine.tokenizer).chat_template or engine.tokenizer.chat_template
