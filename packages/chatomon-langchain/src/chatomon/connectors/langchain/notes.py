"""Checks notes: a model's texts that a node stores or shows outside its reply.

A plan, a summary and a draft for the next node are notes. A note is told from other data, such as
a retrieved document, by comparing it with what the node's unmarked models have written.
"""

from collections.abc import Iterable
from itertools import chain, filterfalse
from typing import Any

from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.values import LABEL, texts_in, with_edits
from chatomon.connectors.langchain.working_copy import WorkingCopy
from chatomon.engine import Supplied, Turn, respond


class Notes:
    """The notes of one run of a node."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.drafts: list[str] = []
        """The texts of unmarked models, with those in their JSON, arguments and reasoning."""
        self.given: list[Any] = []
        """The values of the state, apart from messages. What they held before is no note."""
        self._known: set[str] | None = None
        self.edits: dict[str, str] = {}
        """What the output chain has made of each text. A rejected text has become empty."""
        self.is_rejected = False
        self.may_be_dropped = False
        """Whether the turn goes on without a rejected note."""

    def known(self) -> set[str]:
        """The texts of `given`. Call this before a model writes, since the node may add to it."""
        if self._known is None:
            self._known = set(_strings_in(self.given))
        return self._known

    async def check(self, value: Any) -> Any:
        """The value, with each note in it as it may be shown."""
        return with_edits(value, await self.edits_for(value))

    async def edits_for(self, value: Any) -> dict[str, str]:
        """What must take the place of each text in the value. Its notes share one check."""
        if not ((self.drafts or self.edits) and self.turn.enforces("output")):
            return {}
        quotes = self._quotes_in([text for text in _strings_in(value) if text not in self.known()])
        await self._check_quotes(chain(*quotes.values()))
        edits = {text: self._edited(text, found) for text, found in quotes.items()}
        return {old: new for old, new in edits.items() if new != old}

    async def write_back(self, copies: WorkingCopy, is_dropped: bool = False) -> None:
        """Check what the node has changed in place, and then change the state itself."""
        changes = copies.take_changes()
        edits = await self.edits_for([[change.new for change in changes], copies.shared])
        copies.write_back([] if is_dropped or self.is_rejected else changes, edits)

    def _quotes_in(self, texts: list[str]) -> dict[str, list[str]]:
        """For each text: itself if it is a part of a draft, or else the drafts and lines in it."""
        drafts = [*self.drafts, *self.edits]
        folded = "\0".join(drafts).casefold()
        lines = {line.strip() for draft in drafts for line in (draft, *draft.splitlines())}
        parts = sorted(filterfalse(LABEL.fullmatch, lines), key=lambda part: (-len(part), part))
        quotes: dict[str, list[str]] = {text: [] for text in texts}
        for text, found in quotes.items():
            if text in self.edits or (text.casefold() in folded and not LABEL.fullmatch(text)):
                found.append(text)
                continue
            for part in parts:
                if part in text:
                    found.append(part)
                    text = text.replace(part, "\0")
        return quotes

    async def _check_quotes(self, quotes: Iterable[str]) -> None:
        unchecked = (quote for quote in quotes if not self.turn.has_checked(quote))
        new = [quote for quote in dict.fromkeys(unchecked) if quote not in self.edits]
        if len(new) > 1:  # One check will do for all, unless it edits them.
            joined = "\n\n".join(new)
            if (checked := await self._checked(joined)) in (joined, ""):
                self.edits.update({quote: checked and quote for quote in new})
                return
        for quote in new:
            self.edits[quote] = await self._checked(quote)

    async def _checked(self, text: str) -> str:
        note = Supplied(text, is_note=True, beside_calls=self.may_be_dropped)
        reply = await without_callbacks(respond(self.turn, note))
        self.is_rejected |= reply.draft is None
        return reply.text

    def _edited(self, text: str, quotes: list[str]) -> str:
        for quote in quotes:
            text = text.replace(quote, self.edits.get(quote, quote))
        return text


def _strings_in(value: Any) -> list[str]:
    return [text for text in texts_in(value, keys=True) if isinstance(text, str)]
