"""What `PIIOrbital` does when it has a vault."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from chatomon import _validation
from chatomon._text.spans import Mask, Span
from chatomon.orbitals.masking.orbital import Find, MaskingOrbital
from chatomon.schemas import OrbitalContext, ToolCall
from chatomon.scope import RunningTurn, ToolDidNotRun
from chatomon.vault import Vault, VaultError
from chatomon.vault.conversation import Conversation
from chatomon.vault.known import KnownValues
from chatomon.vault.tools import (
    UNAVAILABLE,
    WITHHELD,
    RevealedCall,
    conceal,
    placeholders_by_argument,
)

_READ_BY_THE_MODEL = ("input", "tool_result")


class VaultKeeper:
    """Keeps a conversation's values from the model, and gives them to the tools in `reveal`.

    The orbital's check calls `finder` and `masker`. The engine calls the other methods.
    """

    def __init__(
        self, orbital: MaskingOrbital, vault: Vault, reveal: Mapping[str, Collection[str]]
    ) -> None:
        self._orbital, self._vault, self._reveal = orbital, vault, reveal

    async def finder(
        self, ctx: OrbitalContext, search: Find, is_allowed: Callable[[str, Span], bool]
    ) -> Find:
        """The orbital's `search`, which also finds the values that the conversation has had."""
        conversation = Conversation.of_check(self._vault, ctx)
        await conversation.read_once()
        # These may not be stored yet: a text can repeat its own value, and so can the next message
        # of the same history.
        found_earlier = conversation.found_by.setdefault(id(self), KnownValues())
        is_streamed = ctx.side == "output" and self._orbital.streams

        def find(text: str) -> list[Span]:
            spans = list(search(text))
            if ctx.side in _READ_BY_THE_MODEL:
                for kind, start, end in spans:
                    found_earlier.add(kind, text[start:end])
            return spans + [
                span
                for span in conversation.known.find(text) + found_earlier.find(text)
                if not is_allowed(text, span)
                and (not is_streamed or self._stays_in_one_piece(text[span.start : span.end]))
            ]

        return find

    async def masker(self, ctx: OrbitalContext) -> tuple[Mask, Callable[[], Awaitable[None]]]:
        """How to mask a text, and how to store its values once the chain has admitted the text."""
        masker = await Conversation.of_check(self._vault, ctx).masker()
        # A reply's values are not looked for in that reply: its beginning may have been streamed.
        return masker, masker.store_and_learn if ctx.side in _READ_BY_THE_MODEL else masker.store

    async def begin(self, turn: RunningTurn) -> None:
        """Every turn counts as a use of the values, even if no check of this orbital runs."""
        await Conversation.of(self._vault, turn).read_once()

    async def reveal(self, call: ToolCall, turn: RunningTurn) -> ToolCall | str:
        """The call with real values, or the result to give in place of running the tool."""
        if call.name not in self._reveal:
            return call
        # A name that is only similar matters if the tool would get a placeholder under that name.
        masked = placeholders_by_argument(call.arguments, call.arguments)
        _validation.argument_names(call.name, self._reveal[call.name], call.arguments, masked)
        revealed = await self._revealed(call, turn).reveal()
        return revealed if isinstance(revealed, str) else replace(call, arguments=revealed)

    async def conceal(self, call: ToolCall, result: Any, turn: RunningTurn) -> Any:
        """Any tool's result, with the conversation's values masked."""
        conversation = Conversation.of(self._vault, turn)
        if conversation.failure and isinstance(result, str) and UNAVAILABLE in result:
            raise ToolDidNotRun(f"The vault could not be read: {conversation.failure.__name__}.")
        if conversation.failure:
            raise VaultError(
                f"A tool ran, but its result could not be masked: {conversation.failure.__name__}."
            )
        if isinstance(result, str) and result in (UNAVAILABLE, WITHHELD):
            # The caller ran a decorated tool between two runs, so no turn has seen the failure.
            failure = ToolDidNotRun if result == UNAVAILABLE else VaultError
            raise failure("The vault could not be read when the caller ran a tool.")
        if call.name in self._reveal:
            return await self._revealed(call, turn).conceal(result)
        await conversation.read_once()
        return await conceal(conversation, result)

    async def conceal_resent(
        self, value: Any, turn: RunningTurn, call: ToolCall | None = None
    ) -> Any:
        """A part of the history from the caller, who may have restored its values."""
        conversation = Conversation.of(self._vault, turn)
        await conversation.read_once()
        if call and call.name in self._reveal:
            return await conceal(conversation, value, self._revealed(call, turn).given_values())
        return await conceal(conversation, value)

    async def conceal_arguments(
        self, tool: str, arguments: Mapping[str, Any], turn: RunningTurn
    ) -> Mapping[str, Any]:
        """A caller who runs the tools was given real values, however short they are."""
        concealed: Mapping[str, Any] = await self.conceal_resent(arguments, turn)
        revealed = {
            name: concealed[name] for name in self._reveal.get(tool, ()) if name in concealed
        }
        if not revealed:
            return concealed
        conversation = Conversation.of(self._vault, turn)
        masked = await conceal(conversation, revealed, conversation.short_values())
        return concealed if masked is revealed else {**concealed, **masked}

    def _revealed(self, call: ToolCall, turn: RunningTurn) -> RevealedCall:
        return RevealedCall(self._vault, turn, call.arguments, self._reveal[call.name])

    def _stays_in_one_piece(self, value: str) -> bool:
        """Whether a stream holds all of this value back, so that no chunking can change its mask.

        The model has never read a known value, so any other match in a reply is a coincidence.
        """
        is_code = "@" in value or any(map(str.isdecimal, value))
        ends = range(1, len(value) + 1)
        return is_code and not any(self._orbital.settled(value[:end]) for end in ends)
