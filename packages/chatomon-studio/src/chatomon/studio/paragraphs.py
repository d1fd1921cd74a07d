"""Tells apart the responses of a run, whose texts a chat streams with nothing between them."""

from typing import Self

from chatomon.engine import Nucleus, Reply, Turn
from chatomon.engine.listening import Model
from chatomon.schemas import Draft, ToolCall


class ReplyListener:
    """A `Listener` for one run of an atom, which notes where each response ends."""

    _turn: Turn

    def __init__(self, atom_name: str) -> None:
        self._atom_name: str | None = atom_name
        self._replies: list[Reply] = []
        """The accepted responses after which the run went on."""

    def listen(self, turn: Turn) -> Self | None:
        """Take the atom's first turn. Any other is that of an agent in a tool or in an orbital."""
        if turn.setup.atom_name != self._atom_name:
            return None
        self._turn, self._atom_name = turn, None
        return self

    def paragraphs(self, shown: str) -> str:
        """The text that the user was shown, with a blank line between responses.

        As more text comes, the result only grows at its end, so a terminal can print the rest.
        """
        parts = []
        for text in (reply.text for reply in self._replies):
            if text and shown != text and shown.startswith(text):
                parts.append(text.removesuffix("\n").removesuffix("\n"))
                shown = shown.removeprefix(text)
        return "\n\n".join((*parts, shown))

    def wrap_model(self, nucleus: Nucleus) -> Model:
        self._note_reply()
        return nucleus

    def on_supplied(self, draft: Draft) -> None:
        self._note_reply()

    def on_tool_start(self, call: ToolCall) -> None:
        self._note_reply()

    def on_tool_error(self, call: ToolCall, error: BaseException) -> None:
        pass

    def on_tool_result(self, call: ToolCall, text: str) -> None:
        pass

    def _note_reply(self) -> None:
        reply = self._turn.last_reply
        if reply and not (self._replies and self._replies[-1] is reply):
            self._replies.append(reply)
