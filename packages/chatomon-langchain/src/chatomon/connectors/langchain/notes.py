"""Checks notes: a model's texts that a node stores or shows outside its reply.

A plan, a summary and a draft for the next node are notes. A note is told from other data, such as
a retrieved document, by comparing it with what the node's unmarked models have written.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.values import texts_in, with_edits
from chatomon.engine import Supplied, Turn, respond

_LABEL = re.compile(r"\W*([A-Za-z_]*|[\d.]{1,4})\W*")
"""One word or a small number, such as a router's choice or a grader's score. It is not checked."""


class Notes:
    def __init__(self, turn: Turn, drafts: list[str], known: Collection[str] = ()) -> None:
        """`drafts` grows while the node runs. `known` has the texts that the node was given."""
        self.turn, self.drafts, self.known = turn, drafts, known
        self.edits: dict[str, str] = {}
        """What the output chain has made of each text. A rejected text has become empty."""
        self.is_rejected = False

    async def check(self, value: Any) -> Any:
        """The value, with each note in it as it may be shown."""
        return with_edits(value, await self.edits_for(value))

    async def edits_for(self, value: Any) -> dict[str, str]:
        """What must take the place of each text in the value. Its notes share one check."""
        if not ((self.drafts or self.edits) and self.turn.enforces("output")):
            return {}
        texts = (text for text in texts_in(value) if isinstance(text, str))
        quotes = {text: self._quotes_in(text) for text in texts if text not in self.known}
        await self._check_quotes(quote for found in quotes.values() for quote in found)
        edits = {text: self._edited(text, found) for text, found in quotes.items()}
        return {old: new for old, new in edits.items() if new != old}

    async def check_in_place(self, value: Any) -> None:
        """For a list or a dict of the state, which checkpoints hold too if a node has filled it."""
        if isinstance(value, list | dict) and (checked := await self.check(value)) is not value:
            value.clear()
            value.extend(checked) if isinstance(value, list) else value.update(checked)

    def _quotes_in(self, text: str) -> list[str]:
        """The text if it is a part of a draft. Otherwise the drafts, or their lines, in it."""
        if text in self.edits or self.turn.has_checked(text):
            return [text]
        drafts, folded = [*self.drafts, *self.edits], text.casefold()
        if any(folded in draft.casefold() for draft in drafts):
            return [] if _LABEL.fullmatch(text) else [text]
        parts = {part.strip() for draft in drafts for part in (draft, *draft.splitlines())}
        quotes = []
        for part in sorted(parts, key=lambda part: (-len(part), part)):
            if part in text and not _LABEL.fullmatch(part):
                quotes.append(part)
                text = text.replace(part, "\0")
        return quotes

    async def _check_quotes(self, quotes: Iterable[str]) -> None:
        unchecked = (quote for quote in quotes if not self.turn.has_checked(quote))
        if new := [quote for quote in dict.fromkeys(unchecked) if quote not in self.edits]:
            reply = await without_callbacks(respond(self.turn, Supplied(new, is_note=True)))
            self.is_rejected |= reply.draft is None
            checked = reply.value if reply.draft else [""] * len(new)
            self.edits.update(zip(new, checked, strict=True))

    def _edited(self, text: str, quotes: list[str]) -> str:
        for quote in quotes:
            text = text.replace(quote, self.edits.get(quote, quote))
        return text
