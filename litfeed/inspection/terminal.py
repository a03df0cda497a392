"""The report in a terminal. Every string is drawn as `Text`, so nothing in the data is read as markup."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from litfeed.inspection.formatting import Section, caption, list_places, sections, visible

if TYPE_CHECKING:
    from litfeed.inspection.report import Report, ShownExample, TextPiece

_COLOURS = {"error": "bold red", "warning": "yellow", "note": "blue"}
_BAR_WIDTH = 20
_GAP = 2
_IN_USE = " in use"
_PIPED_WIDTH = 120


def render(report: Report) -> Group:
    parts: list[RenderableType] = [
        Text.assemble((report.task, "bold"), (visible(f" · {report.tokenizer}"), "dim")),
        render_examples(report.examples),
    ]
    for section in sections(report):
        parts.append(_heading(section.title))
        if section.summary:
            parts.append(_indented(_text(section.summary)))
        parts.append(_FittedTable(section))
    # The findings come last, since that is what a terminal leaves in view.
    return Group(*parts, _heading("Findings"), _findings(report))


def show(renderable: RenderableType) -> None:
    """Print in colour to a terminal, and as plain text to a pipe or a file."""
    console = Console()
    if console.is_terminal:
        console.print(renderable)
    else:
        print(as_text(renderable))


def as_text(renderable: RenderableType) -> str:
    console = Console(file=io.StringIO(), color_system=None, force_jupyter=False, width=_PIPED_WIDTH)
    with console.capture() as captured:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).lstrip("\n")


def render_examples(examples: Sequence[ShownExample]) -> Group:
    if not examples:
        return Group()
    parts: list[RenderableType] = [_heading("Examples") + _text("  trained tokens stand between ⟦ and ⟧", "dim")]
    for number, example in enumerate(examples):
        if number:
            parts.append(Text())
        parts.append(_indented(_text(caption(example), "dim")))
        parts += [_indented(_text(note, "yellow")) for note in example.notes]
        parts.append(_indented(_columns(example)))
    return Group(*parts)


def _columns(example: ShownExample) -> Table:
    shows_names = len(example.columns) > 1
    grid = Table.grid(padding=(0, 2))
    if shows_names:
        grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, pieces in example.columns.items():
        text = Text().join(_marked(pieces))
        if shows_names:
            grid.add_row(_text(name), text)
        else:
            grid.add_row(text)
    return grid


def _marked(pieces: Sequence[TextPiece]) -> Iterator[Text]:
    """Yield the pieces in colour. Trained neighbours share one pair of brackets, and each tagged piece has its own."""

    def shares_brackets(index: int) -> bool:
        return 0 <= index < len(pieces) and pieces[index].trained and not pieces[index].tag

    for index, piece in enumerate(pieces):
        text = visible(piece.text).replace("\n", "↵\n")
        if piece.tag and text.startswith(" "):
            yield Text(" ")
            text = text[1:]
        if piece.trained and not (shares_brackets(index) and shares_brackets(index - 1)):
            yield Text("⟦", "green")
        yield Text(text, _style_of(piece))
        if piece.tag:
            yield _text(f"/{piece.tag}", "cyan")
        if piece.trained and not (shares_brackets(index) and shares_brackets(index + 1)):
            yield Text("⟧", "green")


def _style_of(piece: TextPiece) -> str:
    if piece.control:
        return "bold green" if piece.trained else "bold magenta"
    return "green" if piece.trained else ""


@dataclass
class _FittedTable:
    """A table that crops no number: columns that do not fit go on in a second table, and bars take the room left."""

    section: Section

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        section, width = self.section, options.max_width - _GAP
        widths = [max(map(cell_len, column)) + _GAP for column in zip(section.header, *section.rows, strict=True)]
        text_columns = list(range(section.text_columns))
        room_for_numbers = width - min(sum(widths[: section.text_columns]), width // 2)
        number_columns: list[int] = []
        room_left = room_for_numbers
        for index in range(section.text_columns, len(widths)):
            if number_columns and widths[index] > room_left:
                yield self._table(text_columns + number_columns, bar_width=0)
                yield Text()
                number_columns = []
                room_left = room_for_numbers
            number_columns.append(index)
            room_left -= widths[index]
        bar_width = min(room_left - len(_IN_USE), _BAR_WIDTH) if section.bars else 0
        yield self._table(text_columns + number_columns, bar_width)

    def _table(self, columns: list[int], bar_width: int) -> RenderableType:
        section = self.section
        table = Table(box=None, header_style="dim", pad_edge=False, padding=(0, 1))
        for index in columns:
            is_text = index < section.text_columns
            name = _text(section.header[index])
            table.add_column(name, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
        if bar_width > 0:
            table.add_column(no_wrap=True)
        for number, row in enumerate(section.rows):
            is_in_use = number == section.row_in_use
            cells = [_text(row[index]) for index in columns]
            if bar_width > 0:
                bar = _bar(section.bars[number], bar_width)
                cells.append(Text.assemble((bar, "cyan"), _IN_USE if is_in_use else ""))
            table.add_row(*cells, style="bold" if is_in_use else None)
        return _indented(table)


def _bar(share: float, width: int) -> str:
    """Return a bar in steps of half a character. Only a share of zero has none."""
    halves = max(round(share * width * 2), 1) if share > 0 else 0
    return "━" * (halves // 2) + "╸" * (halves % 2)


def _findings(report: Report) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for finding in report.findings:
        message = _text(finding.message)
        if finding.places:
            message += _text(f"\n{list_places(finding.places)}", "dim")
        grid.add_row(Text(finding.level, _COLOURS[finding.level]), message)
    return _indented(Group(Text("No fault was found.", "green"), grid) if report.ok else grid)


def _heading(title: str) -> Text:
    return _text(f"\n{title}", "bold")


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((visible(text), style))


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, _GAP), expand=False)
