"""Wikipedia paragraphs as edits: the editor reads a text's start and end, and the target is its middle."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from litfeed.datamodules.editing.collator import TARGET
from litfeed.datamodules.editing.editor import Edit, EditorDataModule, EditorEncoder, reject_rows
from litfeed.errors import DataError, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import WIKIPEDIA
from litfeed.preparation import Encoder, text_field
from litfeed.sources import ReadOptions, Row, SourceLike


@dataclass
class WikipediaEditorEncoder(EditorEncoder):
    schema = WIKIPEDIA

    parts: list[tuple[int, int | None]]
    min_target_tokens: int

    def read_options(self) -> ReadOptions:
        return ReadOptions(names=("text",), documents="line")

    def read(self, row: Row) -> Edit:
        text = text_field(row, "text")
        a, b, c, d = parts = [text[start:stop] for start, stop in self.parts]
        if not all(map(str.strip, parts)):
            raise Drop("too short for four parts", "too_short")
        return Edit(f"{a} {d}", f"{b} {c}")

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        examples = self.tokenized(records, events)
        short = examples.numbers(ROW)[examples.ragged(TARGET).lengths <= self.min_target_tokens]
        cause = Drop(f"target of at most min_target_tokens={self.min_target_tokens}", "too_short")
        return self.limited(reject_rows(examples, short, cause, events), events)


class WikipediaEditorDataModule(EditorDataModule):
    """Cuts each text by characters into A, B, C and the rest, D. The editor text is "A D" and the target "B C".

    Args:
        source: Rows of `text`. By default the first paragraphs of Wikipedia articles, from the Hub.
        part_sizes: The characters in A, B and C.
        min_target_tokens: Drop a row whose target has no more tokens than this.
    """

    source: SourceLike = field(default="abokbot/wikipedia-first-paragraph", kw_only=False)
    part_sizes: tuple[int, int, int] = (192, 32, 96)
    min_target_tokens: int = 8

    def check_options(self) -> None:
        super().check_options()
        check_count("min_target_tokens", self.min_target_tokens, least=0)
        sizes = self.part_sizes
        has_three = isinstance(sizes, list | tuple) and len(sizes) == 3
        if not has_three or not all(type(size) is int and size > 0 for size in sizes):
            raise DataError(f"part_sizes is {excerpt(sizes)}; expected three counts of characters, for A, B and C.")

    def make_encoder(self) -> Encoder:
        starts = list(accumulate(self.part_sizes, initial=0))
        return WikipediaEditorEncoder(self.limits, [*pairwise(starts), (starts[-1], None)], self.min_target_tokens)
