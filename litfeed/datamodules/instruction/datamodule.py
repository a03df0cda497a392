"""Prompts and their answers."""

from dataclasses import dataclass

from litfeed.chat import TemplateOptions
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.instruction.encoder import InstructionEncoder
from litfeed.datamodules.instruction.styles import check_style
from litfeed.preparation import Encoder


@dataclass(kw_only=True, eq=False, repr=False)
class InstructionDataModule(TemplateOptions, DataModule):
    """Trains an answer and one EOS, after exactly the ids that its prompt has at inference."""

    causal = True
    overflows = ("drop", "truncate", "error", "trim_input")

    style: str | None = None
    """`chat`, `alpaca`, `plain`, or a format string with `{prompt}` (or `{instruction}`), `{input}` and `{system}`."""
    separator: str | None = None
    """What stands between prompt and answer in the plain style. By default nothing after a `prompt`, else a newline."""
    train_on_prompt: bool = False
    """Train every token."""

    def check_options(self) -> None:
        super().check_options()
        check_style(self.style)

    def make_encoder(self, prompts_only: bool = False) -> Encoder:
        chat = self.chat_options(train_on="all" if self.train_on_prompt else "assistant")
        trim_to = self.length_limit if self.overflow == "trim_input" else None
        return InstructionEncoder(chat, self.style, self.separator, self.train_on_prompt, trim_to, prompts_only)

    def make_prompt_encoder(self) -> Encoder:
        return self.make_encoder(prompts_only=True)
