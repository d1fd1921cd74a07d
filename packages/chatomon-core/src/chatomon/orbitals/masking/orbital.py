"""The base class of orbitals that find spans of text, and mask them or block for them."""

import re
import sys
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import ClassVar, Literal, TypeVar

from chatomon import _validation
from chatomon._text.spans import Mask, Span, merge
from chatomon._text.view import View, unfinished_escape
from chatomon._threads import Workers
from chatomon.orbitals.base import Orbital
from chatomon.orbitals.detector import too_long
from chatomon.orbitals.masking.reading import Reading, read_json, read_text
from chatomon.schemas import OrbitalContext, Verdict
from chatomon.settings import (
    Reply,
    Text,
    has_settings,
    setting,
)

T = TypeVar("T")
Find = Callable[[str], Iterable[Span]]
MaskAction = Literal["mask", "block"]

_GUIDANCE = {
    "output": "Your previous reply contained {}. Write it again without that.",
    "tool_call": "Your tool call was not made, because it contained {}. Leave that out.",
    "tool_result": "A tool's result was withheld, because it contained {}.",
}

_FIXED_SHAPES = ("tool_call", "output")
"""The sides on which code reads the JSON by its keys."""

_LONGEST_MASK = 64
_MASK = re.compile(rf"\[\w{{1,{_LONGEST_MASK - 2}}}\]")
_OPEN_MASK = re.compile(r"\[\w*+\Z")
_MOST_RETREATS = 8


@has_settings
class MaskingOrbital(Orbital):
    """Masks what `find` finds, or blocks the text that holds it.

    A subclass needs only `find`. With `pending` as well, replies stream through it:

        class TicketOrbital(MaskingOrbital):
            def find(self, text):
                return [Span("TICKET", *m.span()) for m in re.finditer(r"\\bT-\\d+", text)]

            def pending(self, text):
                return word_start(text)

    A text with escapes, such as `T%2D12`, is searched twice: as it is written, and decoded.
    Spans that overlap are masked as one, and a mask is not masked again. In JSON, each key, string
    and number is searched alone. A match in a key of a tool call or of typed output blocks,
    because a mask would change the shape.
    Annotations are `{"found": {type: count}}`, and never hold the values.
    """

    calls_model = False
    piecewise = True

    label: ClassVar[str] = ""
    """Reasons are this with `_masked` or `_found`. By default, the class's default name."""
    subject = "text that is not allowed"
    """What it finds, as the default guidance words it."""
    lookbehind = 64
    """The most characters before a match that can bear on it. A stream shows `find` this many."""
    inline_chars = 4_000
    """A longer text is searched on a worker thread. Make it 0 if `find` is slow or waits."""
    longest_text = sys.maxsize
    """A longer text is blocked at once, without being searched."""
    searches_keys = True
    """Whether the keys of JSON are searched as well as its values."""
    keys_are_labels = False
    """Whether `find` sees a JSON value after its key, as "phone_number: 450 0840"."""
    reads_escapes = False
    """Whether `find` and `pending` deal with escapes, so that they need no decoded text."""

    action: MaskAction = setting(
        'Whether to replace what is found ("mask"), or to block the text ("block").', default="mask"
    )
    reply: Reply | None = setting(
        "What the user is told of a block, on any side. Without it, a blocked message gets the "
        "atom's refusal, a reply or tool call is rewritten, and a tool result is withheld.",
        default=None,
    )
    guidance: Text | None = setting(
        "What the model is told of a blocked reply, tool call or tool result, in place of the "
        "default.",
        default=None,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self.edits = self.action == "mask"
        self._workers = Workers()

    @abstractmethod
    def find(self, text: str) -> Iterable[Span]:
        """The matches, in any order. They may overlap."""

    def pending(self, text: str) -> int:
        """Where the tail begins in which later text could still make, change or undo a match.

        Return `len(text)` only if nothing that follows can do so. `word_start` is right for
        matches within one word. An answer inside a match, or its context, does no harm: the
        text before that point is asked about in its turn. The default holds the whole reply.
        """
        return 0

    def mask(self, kind: str, value: str) -> str:
        """What stands in the place of a value of this type."""
        return f"[{kind}]"

    def is_mask(self, text: str, kind: str) -> bool:
        """Whether `text`, a word in square brackets around a match of this type, is our own."""
        return text == f"[{kind}]"

    async def check(self, ctx: OrbitalContext) -> Verdict:
        if len(ctx.message) > self.longest_text:
            return too_long(ctx.side, self.longest_text)
        reading = await self._work(partial(self._read, await self._finder(ctx)), ctx)
        if reading is None:
            return Verdict.allow()
        if self.action == "block" or (reading.has_keys and ctx.side in _FIXED_SHAPES):
            return self._block(ctx, reading)
        mask, on_pass = await self._masker(ctx)
        return Verdict.edit(
            await self._work(lambda _: reading.masked(mask), ctx),
            reason=f"{self.label or self.default_name()}_masked",
            annotations=self._annotations(reading),
            on_pass=on_pass,
        )

    @property
    def streams(self) -> bool:
        knows_its_tail = type(self).pending is not MaskingOrbital.pending
        return super().streams and self.action == "mask" and knows_its_tail

    def settled(self, text: str) -> int:
        # A piece is checked without what follows it, so it must have no pending tail of its own.
        for _ in range(_MOST_RETREATS if self.streams else 0):
            cut = self._pending(text)
            if opened := _OPEN_MASK.search(text, max(0, len(text) - _LONGEST_MASK)):
                cut = min(cut, opened.start())
            if not 0 < cut < len(text):
                return max(0, min(cut, len(text)))
            text = text[:cut]
        return 0

    def _pending(self, text: str) -> int:
        cut = min(unfinished_escape(text), self.pending(text))
        if not self.reads_escapes and (view := View(text)).text != text:
            return min(cut, view.raw_start(max(0, self.pending(view.text))))
        return cut

    async def _finder(self, ctx: OrbitalContext) -> Find:
        """How to search this message."""
        return self.find

    async def _masker(
        self, ctx: OrbitalContext
    ) -> tuple[Mask, Callable[[], Awaitable[None]] | None]:
        """How to mask this message, and what to do once the chain has admitted it."""
        return self.mask, None

    async def _work(self, job: Callable[[OrbitalContext], T], ctx: OrbitalContext) -> T:
        if len(ctx.message) <= self.inline_chars:
            return job(ctx)
        return await self._workers.run(job, ctx)

    def _read(self, find: Find, ctx: OrbitalContext) -> Reading | None:
        search = partial(self._search, find)
        if ctx.is_json:
            keys, labels = self.searches_keys, self.keys_are_labels
            return read_json(ctx.message, search, keys=keys, labels=labels)
        return read_text(ctx.message, search, self._preceding(ctx), labels=self.keys_are_labels)

    def _searched_texts(self, ctx: OrbitalContext) -> list[str]:
        """The different texts that `find` will be given for this message."""
        texts: dict[str, list[Span]] = {}
        self._read(lambda text: texts.setdefault(text, []), ctx)
        return list(texts)

    def _annotations(self, reading: Reading) -> dict[str, object]:
        return {"found": reading.counts()}

    def _preceding(self, ctx: OrbitalContext) -> str:
        return ctx.preceding

    def _search(self, find: Find, before: str, text: str) -> list[Span]:
        whole, offset = before + text, len(before)
        spans = list(find(whole) or ())
        if not self.reads_escapes and (view := View(whole)).text != whole:
            spans += view.to_raw(find(view.text) or ())
        if not spans:
            return []
        return merge(
            Span(span.type, max(0, span.start - offset), span.end - offset)
            for span in spans
            if not self._in_mask(whole, span)
        )

    def _in_mask(self, text: str, span: Span) -> bool:
        opening = text.rfind("[", max(0, span.start - _LONGEST_MASK), span.start + 1)
        mask = _MASK.match(text, opening) if opening >= 0 else None
        return mask is not None and span.end <= mask.end() and self.is_mask(mask[0], span.type)

    def _block(self, ctx: OrbitalContext, reading: Reading) -> Verdict:
        reply = guidance = None
        if self.reply is not None:
            reply = _validation.render(self.reply, ctx)
        elif ctx.side != "input":
            guidance = self.guidance or _GUIDANCE[ctx.side].format(self.subject)
        return Verdict.block(
            reply,
            guidance=guidance,
            reason=f"{self.label or self.default_name()}_found",
            annotations=self._annotations(reading),
        )
