"""Chats with named spans to examples with a mask for each name. The ids are those of the same chats without spans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from litfeed.chat.marks import RESPONSE, Parts, Span, find, locate
from litfeed.chat.messages import Chat
from litfeed.chat.threads import Thread, text_of
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization import Engine
from litfeed.tokenization.spelling import Speller, Spelling


class SpanOptions(NamedTuple):
    names: list[str]
    check_reencoding: bool
    cut_after_answer: bool


class _Located(NamedTuple):
    row: int
    thread: Thread
    text: str
    spans: list[Span]
    is_forced: bool
    """Whether response spans say what is trained. If not, the assistant's turns are, as in any chat."""


@dataclass
class SpanTokenizer:
    engine: Engine
    chats: ChatTokenizer
    options: SpanOptions
    prompts_only: bool = False

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.engine)

    def encode(self, records: Sequence[tuple[Chat, Parts]], events: RowEvents) -> Examples:
        located: list[_Located] = []
        for row, (chat, parts) in enumerate(records):
            try:
                located += self._locate(row, chat, parts, events)
            except (Drop, DataError) as error:
                events.reject(row, error)
        if not located:
            return Examples({})
        # A thread may become several examples, each of them a head of its text.
        examples = self.chats.encode_threads([each.thread for each in located], np.arange(len(located)))
        located = [located[number] for number in examples.numbers(ROW).tolist()]
        examples.columns[ROW] = np.array([each.row for each in located])
        spelling = self.speller(examples.ids)
        examples.columns |= self._masks(examples.ids, spelling, located, events)
        uncut = examples.ids.offsets
        examples = self._as_prompts(examples) if self.prompts_only else self._with_response(examples, located)
        kept = examples.ids.lengths > 0 if self.prompts_only else examples.ragged(TRAINED).reduce(np.add) > 0
        rows = examples.numbers(ROW)
        for row in set(rows.tolist()) - set(rows[kept].tolist()):
            events.reject(row, Drop("empty answer", "empty"))
        if self.options.check_reencoding:
            for index, fault in self._unstable(examples.ids, uncut, spelling, located).items():
                events.reject(located[index].row, fault)
                kept &= rows != rows[index]
        for name in self.options.names:
            for row in set(rows[kept].tolist()) - set(
                rows[examples.ragged(f"{name}_mask").reduce(np.add) > 0].tolist()
            ):
                events.remark(row, f'no token is in the span "{name}"')
        return examples if kept.all() else examples.take(np.flatnonzero(kept))

    def _locate(self, row: int, chat: Chat, parts: Parts, events: RowEvents) -> list[_Located]:
        chats = self.chats
        if self.prompts_only:
            text = chats.prompt(chat)
            [spans] = locate([text], chat, parts, lambda marked: [chats.prompt(marked)])
            return [_Located(row, [(text, "")], text, spans, False)]
        answers = chats.answers(chat.messages)
        forced = [index for index in answers if index in parts and RESPONSE in [name for _, name in parts[index]]]
        answers = forced or answers
        threads = chats.threads(chat, answers)
        texts, is_whole = list(map(text_of, threads)), answers[-1] == len(chat.messages) - 1
        # Searching spares a second render, but is sure only where every message is there as it was written.
        if is_whole and chats.literals.reveal(texts[0]) == texts[-1] and (found := find(texts[0], chat, parts)):
            spans_of = [found]
        else:
            spans_of = locate(texts, chat, parts, lambda marked: list(map(text_of, chats.threads(marked, answers))))
        located = [_Located(row, *each, bool(forced)) for each in zip(threads, texts, spans_of, strict=True)]
        if not self.options.cut_after_answer and (completed := self._completed(located[-1], chat, parts)):
            located[-1] = completed
        elif not is_whole:
            events.cut(row, "messages after the last answer")
        return located

    def _completed(self, last: _Located, chat: Chat, parts: Parts) -> _Located | None:
        """With the rest of the finished chat, unless the template has then rewritten the text so far."""
        grammar = (self.chats.with_tools if chat.tools else self.chats.plain).grammar

        def render(chat: Chat) -> list[str]:
            return [grammar.render(*self.chats.literals.hide(chat), False)]

        [whole] = render(chat)
        if not whole.startswith(last.text) or whole == last.text:
            return None
        [spans] = locate([whole], chat, parts, render)
        return last._replace(thread=[*last.thread, (whole[len(last.text) :], "")], text=whole, spans=spans)

    def _masks(self, ids: Ragged, spelling: Spelling, located: list[_Located], events: RowEvents) -> dict[str, Ragged]:
        """A token is in a span if they share a character."""
        names = [*self.options.names, RESPONSE]
        listed = [(at, names.index(name), *edges) for at, each in enumerate(located) for name, *edges in each.spans]
        table = np.array(listed, np.int64).reshape(-1, 4)
        owners, kinds, edges = table[:, 0], table[:, 1], table[:, 2:]
        # Where a tokenizer adds, drops or normalises characters, an edge is as far in as the text before it is long.
        respelt = np.array([not each.text.startswith(text) for each, text in zip(located, spelling.texts, strict=True)])
        if len(moved := np.flatnonzero(respelt[owners])):
            heads = [located[owners[span]].text[:edge] for span in moved for edge in edges[span]]
            edges[moved] = np.reshape(list(map(len, self.speller(self.chats.literals.encode(heads)).texts)), (-1, 2))
        bounds = offsets_of(list(map(len, spelling.texts)))
        starts, stops = np.minimum(edges.T + bounds[owners], bounds[owners + 1])
        owners, kinds, starts, stops = (column[starts < stops] for column in (owners, kinds, starts, stops))
        firsts, ends = spelling.ends.searchsorted(starts, "right"), spelling.starts.searchsorted(stops)
        for owner in owners[(spelling.starts[firsts] < starts) | (spelling.ends[ends - 1] > stops)].tolist():
            events.remark(located[owner].row, "a span's first or last token also holds text beside it")
        masks = np.zeros((len(names), len(ids.values)), bool)
        for kind, first, end in zip(kinds.tolist(), firsts.tolist(), ends.tolist(), strict=True):
            masks[kind, first:end] = True
        return {f"{name}_mask": ids.with_values(mask) for name, mask in zip(names, masks, strict=True)}

    def _as_prompts(self, examples: Examples) -> Examples:
        return Examples({n: c for n, c in examples.columns.items() if n not in (TRAINED, CUTS, f"{RESPONSE}_mask")})

    def _with_response(self, examples: Examples, located: list[_Located]) -> Examples:
        ids, name = examples.ids, f"{RESPONSE}_mask"
        unforced = np.repeat([not each.is_forced for each in located], ids.lengths)
        trained = examples.ragged(TRAINED).values & (examples.ragged(name).values | unforced)
        examples.columns[name] = examples.columns[TRAINED] = ids.with_values(trained)
        if not self.options.cut_after_answer:
            return examples
        ends = np.append(0, np.flatnonzero(trained) + 1)
        lengths = np.maximum(ends[ends.searchsorted(ids.offsets[1:], "right") - 1] - ids.offsets[:-1], 0)
        cuts = examples.ragged(CUTS)
        examples.columns[CUTS] = cuts.with_values(np.minimum(cuts.values, lengths.repeat(cuts.lengths), dtype=np.int32))
        return examples.cut(stop=lengths)

    def _unstable(self, ids: Ragged, uncut: Array, spelling: Spelling, located: list[_Located]) -> dict[int, DataError]:
        """The examples whose ids change when they are decoded and encoded again."""
        ends = np.append(0, spelling.ends)
        sizes = (ends[uncut[:-1] + ids.lengths] - ends[uncut[:-1]]).tolist()
        texts = [text[:size] for text, size in zip(spelling.texts, sizes, strict=True)]
        respelt = [
            at for at, (each, text) in enumerate(zip(located, texts, strict=True)) if not each.text.startswith(text)
        ]
        for at, text in zip(respelt, self.speller.decode([ids[at].tolist() for at in respelt]), strict=True):
            texts[at] = text
        again, errors = self.engine.encode(texts), {}
        for at in np.flatnonzero((again.lengths != ids.lengths) | ~again.starts_with(ids)).tolist():
            shared = min(len(ids[at]), len(again[at]))
            first = np.append(ids[at][:shared] != again[at][:shared], True).argmax()
            [place] = self.speller.decode([ids[at][max(first - 2, 0) : first + 6].tolist()])
            errors[at] = DataError(
                f"the ids do not survive decoding and encoding again, near {excerpt(place)}, so no text would give a "
                "model these ids. Change the text there, or set check_reencoding=False."
            )
        return errors
