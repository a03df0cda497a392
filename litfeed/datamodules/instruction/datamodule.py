"""Prompts and their answers."""

from litfeed.chat import TemplateOptions
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.instruction.encoder import InstructionEncoder, InstructionPromptEncoder
from litfeed.datamodules.instruction.styles import check_style
from litfeed.preparation import Encoder


class InstructionDataModule(TemplateOptions, DataModule):
    """Trains an answer and one EOS, after exactly the ids that its prompt has at inference.

    Args:
        overflow: How to handle examples over `max_length`: `drop` (the default), `truncate`, `error`, or `trim_input`,
            which shortens the input and keeps the instruction and the answer.
        style: How a prompt is written out: `chat`, `alpaca`, `plain`, or a format string with `{prompt}` (or
            `{instruction}`), `{input}` and `{system}`. By default it follows from the columns and the tokenizer.
        separator: The text between prompt and answer in the plain style. By default nothing after a `prompt` column,
            and otherwise a newline.
        train_on_prompt: Train every token, and not only the answer's.

    Example:
        data = InstructionDataModule("alpaca.json", "distilbert/distilgpt2", style="alpaca")
    """

    causal = True
    overflows = ("drop", "truncate", "error", "trim_input")

    style: str | None = None
    separator: str | None = None
    train_on_prompt: bool = False

    def check_options(self) -> None:
        super().check_options()
        check_style(self.style)

    def make_encoder(self) -> Encoder:
        return self._configured(InstructionEncoder)

    def make_prompt_encoder(self) -> Encoder:
        return self._configured(InstructionPromptEncoder)

    def _configured(self, encoder_class: type[InstructionEncoder]) -> Encoder:
        chat = self.chat_options(train_on="all" if self.train_on_prompt else "assistant")
        trim_to = self.length_limit if self.overflow == "trim_input" else None
        return encoder_class(chat, self.style, self.separator, self.train_on_prompt, trim_to)
