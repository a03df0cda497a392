"""The report in a terminal. Every string is drawn as `Text`, so nothing in the data is read as markup."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from litfeed.inspection.facts import Sample, Span
from litfeed.inspection.tables import Table, tables
from litfeed.inspection.wording import caption, listed, visible

if TYPE_CHECKING:
    from litfeed.inspection.report import Report

_COLOURS = {"error": "bold red", "warning": "yellow", "note": "blue"}
_BAR_WIDTH = 20
_GAP = 2
_IN_USE = " in use"
_PIPED_WIDTH = 120


def render(report: "Report") -> Group:
    title = Text.assemble((report.task, "bold"), (visible(f" · {report.tokenizer}"), "dim"))
    figures = [part for table in tables(report) for part in (_heading(table.title, table.summary), _Figures(table))]
    # The findings come last, since that is what a terminal leaves in view.
    return Group(title, render_examples(report.examples), *figures, _heading("Findings"), _findings(report))


def show(renderable: RenderableType) -> None:
    if (console := Console()).is_terminal:
        console.print(renderable)
    else:
        print(as_text(renderable))


def as_text(renderable: RenderableType) -> str:
    console = Console(file=io.StringIO(), color_system=None, force_jupyter=False, width=_PIPED_WIDTH)
    with console.capture() as captured:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).lstrip("\n")


def render_examples(samples: Sequence[Sample]) -> Group:
    parts: list[RenderableType] = []
    for sample in samples:
        parts.append(_indented(_text("\n" * bool(parts) + caption(sample), "dim")))
        parts += [_indented(_text(note, "yellow")) for note in sample.notes]
        grid = Grid.grid(padding=(0, 2))
        if is_named := len(sample.columns) > 1:
            grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, spans in sample.columns.items():
            grid.add_row(*[_text(name)] * is_named, Text().join(_marked(spans)))
        parts.append(_indented(grid))
    heading = Text.assemble(("\nExamples", "bold"), ("  trained tokens stand between ⟦ and ⟧", "dim"))
    return Group(heading, *parts) if parts else Group()


def _marked(spans: Sequence[Span]) -> Iterator[Text]:
    for index, span in enumerate(spans):
        before, after = (0 <= n < len(spans) and spans[n].trained and not span.tag for n in (index - 1, index + 1))
        text = visible(span.text).replace("\n", "↵\n")
        if span.tag and text.startswith(" "):
            yield Text(" ")
            text = text[1:]
        if span.trained and not before:
            yield Text("⟦", "green")
        colour = "green" if span.trained else "magenta" if span.control else ""
        yield Text(text, f"bold {colour}" if span.control else colour)
        if span.tag:
            yield _text(f"/{span.tag}", "cyan")
        if span.trained and not after:
            yield Text("⟧", "green")


@dataclass
class _Figures:
    """A table that crops no number: columns that do not fit go on in a second table, and bars take the room left."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        table, width = self.table, options.max_width - _GAP
        needs = [max(map(cell_len, column)) + _GAP for column in zip(table.header, *table.rows, strict=True)]
        words = list(range(table.words))
        room = left = width - min(sum(needs[: table.words]), width // 2)
        numbers: list[int] = []
        for index in range(table.words, len(needs)):
            if numbers and needs[index] > left:
                yield from (self._grid(words + numbers, 0), Text())
                numbers, left = [], room
            numbers.append(index)
            left -= needs[index]
        yield self._grid(words + numbers, min(left - len(_IN_USE), _BAR_WIDTH) if table.bars else 0)

    def _grid(self, columns: list[int], bar_width: int) -> RenderableType:
        table, grid = self.table, Grid(box=None, header_style="dim", pad_edge=False, padding=(0, 1))
        for index in columns:
            is_word, name = index < table.words, _text(table.header[index])
            grid.add_column(name, justify="left" if is_word else "right", no_wrap=not is_word, overflow="fold")
        if bar_width > 0:
            grid.add_column(no_wrap=True)
        for number, row in enumerate(table.rows):
            cells, is_current = [_text(row[index]) for index in columns], number == table.current
            if bar_width > 0:
                halves = max(round(table.bars[number] * bar_width * 2), table.bars[number] > 0)
                cells.append(Text.assemble(("━" * (halves // 2) + "╸" * (halves % 2), "cyan"), _IN_USE * is_current))
            grid.add_row(*cells, style="bold" if is_current else None)
        return _indented(grid)


def _findings(report: "Report") -> RenderableType:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in report.findings:
        where = _text(f"\n{listed(finding.places)}" if finding.places else "", "dim")
        grid.add_row(Text(finding.level, _COLOURS[finding.level]), _text(finding.message) + where)
    return _indented(Group(*[Text("No fault was found.", "green")] * report.ok, grid))


def _heading(title: str, summary: str = "") -> RenderableType:
    return Group(Text(f"\n{title}", "bold"), *[_indented(_text(summary))] * bool(summary))


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((visible(text), style))


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, _GAP), expand=False)
