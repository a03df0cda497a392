"""Encodes chats that have named spans. The ids are those of the same chats without spans; each name adds a mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from litfeed.chat.messages import Chat
from litfeed.chat.segmenter import Segment, segment_text
from litfeed.chat.span_text import RESPONSE, CharSpan, PartsByMessage, find_by_render, find_by_search
from litfeed.chat.tokenizer import ChatTokenizer, report_trailing_messages
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.kinds import PerToken
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization import Engine
from litfeed.tokenization.offsets import OffsetMapper, TokenOffsets

_RESPONSE_MASK = f"{RESPONSE}_mask"


class SpanOptions(NamedTuple):
    """How chats with spans are encoded.

    Args:
        names: The names of the spans, other than "response".
        check_reencoding: Whether to refuse a row whose ids change when they are decoded and encoded again.
        cut_after_answer: Whether each example ends on the last token of its last answer.
    """

    names: list[str]
    check_reencoding: bool
    cut_after_answer: bool


class _SpannedSegment(NamedTuple):
    """A rendered segment, and where the spans are in its text."""

    row: int
    segment: Segment
    text: str
    spans: list[CharSpan]
    has_response_span: bool
    """Whether "response" spans say what is trained. If not, the assistant's turns are trained, as in any chat."""


@dataclass
class SpanTokenizer:
    """Encodes chats as `ChatTokenizer` does, and adds a `<name>_mask` column for each span name.

    Args:
        engine: The tokenizer.
        chats: Renders and tokenizes the chats.
        options: The span names and settings.
        prompts_only: Whether to encode only each chat's prompt, for prediction.
    """

    engine: Engine
    chats: ChatTokenizer
    options: SpanOptions
    prompts_only: bool = False

    @cached_property
    def _mapper(self) -> OffsetMapper:
        return OffsetMapper(self.engine)

    def encode(self, records: Sequence[tuple[Chat, PartsByMessage]], events: RowEvents) -> Examples:
        segments: list[_SpannedSegment] = []
        for row, (chat, parts) in enumerate(records):
            try:
                if self.prompts_only:
                    segments.append(self._render_prompt(row, chat, parts))
                else:
                    segments += self._render_chat(row, chat, parts, events)
            except (Drop, DataError) as error:
                events.reject(row, error)
        if not segments:
            return Examples({})

        examples = self.chats.encode_segments([each.segment for each in segments], np.arange(len(segments)))
        # A segment may give several examples, each a prefix of its text. From here on the list has one per example.
        segments = [segments[number] for number in examples.numbers(ROW).tolist()]
        examples.columns[ROW] = np.array([each.row for each in segments])
        offsets = self._mapper.offsets(examples.ids)
        masks = self._masks(examples.ids, offsets, segments, events)
        examples = examples.with_columns(masks, dict.fromkeys(masks, PerToken()))
        first_tokens = examples.ids.offsets[:-1]  # as `offsets` counts them, before any example is cut
        if self.prompts_only:
            examples = _without_labels(examples)
            keep = examples.ids.lengths > 0
        else:
            examples = self._train_on_response(examples, segments)
            keep = examples.ragged(TRAINED).reduce(np.add) > 0

        rows = examples.numbers(ROW)
        for row in set(rows.tolist()) - set(rows[keep].tolist()):
            events.reject(row, Drop("empty answer", "empty"))
        if self.options.check_reencoding:
            for index, fault in self._reencoding_errors(examples.ids, first_tokens, offsets, segments).items():
                events.reject(segments[index].row, fault)
                keep &= rows != rows[index]
        for name in self.options.names:
            has_span = examples.ragged(f"{name}_mask").reduce(np.add) > 0
            for row in set(rows[keep].tolist()) - set(rows[has_span].tolist()):
                events.remark(row, f'no token is in the span "{name}"', "span_without_tokens")
        return examples if keep.all() else examples.take(np.flatnonzero(keep))

    def _render_prompt(self, row: int, chat: Chat, parts: PartsByMessage) -> _SpannedSegment:
        text = self.chats.prompt(chat)
        [spans] = find_by_render([text], chat, parts, lambda copy: [self.chats.prompt(copy)])
        return _SpannedSegment(row, [(text, "")], text, spans, has_response_span=False)

    def _render_chat(self, row: int, chat: Chat, parts: PartsByMessage, events: RowEvents) -> list[_SpannedSegment]:
        chats = self.chats
        answers = chats.answer_indices(chat.messages)
        responses = [index for index in answers if index in parts and RESPONSE in [name for _, name in parts[index]]]
        answers = responses or answers
        segments = chats.segments(chat, answers)
        texts = list(map(segment_text, segments))
        ends_on_answer = answers[-1] == len(chat.messages) - 1

        # A search is reliable only in one text that holds every message as it was written.
        can_search = ends_on_answer and chats.escaper.unescape(texts[0]) == texts[-1]
        if can_search and (found := find_by_search(texts[0], chat, parts)):
            spans = [found]
        else:
            spans = find_by_render(
                texts, chat, parts, lambda copy: list(map(segment_text, chats.segments(copy, answers)))
            )
        spanned = [_SpannedSegment(row, *each, bool(responses)) for each in zip(segments, texts, spans, strict=True)]
        if not self.options.cut_after_answer and (extended := self._with_rest_of_chat(spanned[-1], chat, parts)):
            spanned[-1] = extended
        elif not ends_on_answer:
            report_trailing_messages(row, events)
        return spanned

    def _with_rest_of_chat(self, last: _SpannedSegment, chat: Chat, parts: PartsByMessage) -> _SpannedSegment | None:
        """Append the rest of the finished chat, untrained. Return None if there is none, or if it rewrites the text."""
        probe = self.chats.segmenter_for(chat).probe

        def render(chat: Chat) -> list[str]:
            return [probe.render(*self.chats.escaper.escape(chat), False)]

        [whole] = render(chat)
        if not whole.startswith(last.text) or whole == last.text:
            return None
        [spans] = find_by_render([whole], chat, parts, render)
        return last._replace(segment=[*last.segment, (whole[len(last.text) :], "")], text=whole, spans=spans)

    def _masks(
        self, ids: Ragged, offsets: TokenOffsets, segments: list[_SpannedSegment], events: RowEvents
    ) -> dict[str, Ragged]:
        """Return a mask column for each name. A token is in a span if they share a character."""
        names = [*self.options.names, RESPONSE]
        spans = [
            (example, names.index(name), start, stop)
            for example, segment in enumerate(segments)
            for name, start, stop in segment.spans
        ]
        table = np.array(spans, np.int64).reshape(-1, 4)
        span_examples, span_names, edges = table[:, 0], table[:, 1], table[:, 2:]

        # A tokenizer may add, drop or normalize characters. An edge then moves to where its decoded prefix ends.
        moved = np.flatnonzero(_decodes_differently(segments, offsets.texts)[span_examples])
        if len(moved):
            prefixes = [segments[span_examples[span]].text[:edge] for span in moved for edge in edges[span]]
            decoded = self._mapper.offsets(self.chats.escaper.encode(prefixes)).texts
            edges[moved] = np.reshape(list(map(len, decoded)), (-1, 2))

        # Count characters through all the texts, as `offsets` does, and leave out the spans past an example's end.
        text_starts = offsets_of(list(map(len, offsets.texts)))
        starts, stops = np.minimum(edges.T + text_starts[span_examples], text_starts[span_examples + 1])
        has_text = starts < stops
        span_examples, span_names = span_examples[has_text], span_names[has_text]
        starts, stops = starts[has_text], stops[has_text]

        first_tokens = offsets.ends.searchsorted(starts, "right")
        end_tokens = offsets.starts.searchsorted(stops)
        splits_token = (offsets.starts[first_tokens] < starts) | (offsets.ends[end_tokens - 1] > stops)
        for example in span_examples[splits_token].tolist():
            cause = "a span's first or last token also holds text beside it"
            events.remark(segments[example].row, cause, "span_splits_token")
        masks = np.zeros((len(names), len(ids.values)), bool)
        for number, first, end in zip(span_names.tolist(), first_tokens.tolist(), end_tokens.tolist(), strict=True):
            masks[number, first:end] = True
        return {f"{name}_mask": ids.with_values(mask) for name, mask in zip(names, masks, strict=True)}

    def _train_on_response(self, examples: Examples, segments: list[_SpannedSegment]) -> Examples:
        """Make the trained tokens and `response_mask` agree, and cut each example after its last trained token."""
        ids = examples.ids
        trains_whole_turns = np.repeat([not each.has_response_span for each in segments], ids.lengths)
        trained = examples.ragged(TRAINED).values & (examples.ragged(_RESPONSE_MASK).values | trains_whole_turns)
        examples.columns[_RESPONSE_MASK] = examples.columns[TRAINED] = ids.with_values(trained)
        if not self.options.cut_after_answer:
            return examples
        trained_ends = np.append(0, np.flatnonzero(trained) + 1)
        last_trained_ends = trained_ends[trained_ends.searchsorted(ids.offsets[1:], "right") - 1]
        lengths = np.maximum(last_trained_ends - ids.offsets[:-1], 0)
        cuts = examples.ragged(CUTS)
        examples.columns[CUTS] = cuts.with_values(np.minimum(cuts.values, lengths.repeat(cuts.lengths), dtype=np.int32))
        return examples.cut(stop=lengths)

    def _reencoding_errors(
        self, ids: Ragged, first_tokens: Array, offsets: TokenOffsets, segments: list[_SpannedSegment]
    ) -> dict[int, DataError]:
        """Return an error, by index, for each example whose ids change when they are decoded and encoded again."""
        characters_before = np.append(0, offsets.ends)
        sizes = (characters_before[first_tokens + ids.lengths] - characters_before[first_tokens]).tolist()
        texts = [text[:size] for text, size in zip(offsets.texts, sizes, strict=True)]
        # Those texts were decoded token by token. Where that is not the rendered text, a real decode is needed.
        doubtful = np.flatnonzero(_decodes_differently(segments, texts)).tolist()
        for index, text in zip(doubtful, self._mapper.decode([ids[index].tolist() for index in doubtful]), strict=True):
            texts[index] = text
        reencoded = self.engine.encode(texts)
        errors = {}
        for index in np.flatnonzero((reencoded.lengths != ids.lengths) | ~reencoded.starts_with(ids)).tolist():
            length = min(len(ids[index]), len(reencoded[index]))
            first_change = np.append(ids[index][:length] != reencoded[index][:length], True).argmax()
            [nearby] = self._mapper.decode([ids[index][max(first_change - 2, 0) : first_change + 6].tolist()])
            errors[index] = DataError(
                f"the ids do not survive decoding and encoding again, near {excerpt(nearby)}, so no text would give a "
                "model these ids. Change the text there, or set check_reencoding=False."
            )
        return errors


def _decodes_differently(segments: list[_SpannedSegment], decoded: list[str]) -> Array:
    """Return, for each example, whether its decoded text is other than a prefix of the text that was rendered."""
    return np.array([not each.text.startswith(text) for each, text in zip(segments, decoded, strict=True)], bool)


def _without_labels(examples: Examples) -> Examples:
    return examples.without((TRAINED, CUTS, _RESPONSE_MASK))
