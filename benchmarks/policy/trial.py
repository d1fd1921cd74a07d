"""Times turns of one assistant, bare and guarded, against a scripted model on loopback.

In each turn the model calls the search tool, and then streams a reply. Every turn is verified.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from importlib import import_module
from time import perf_counter
from typing import Protocol

from benchmarks.cases import verify
from benchmarks.policy import PEERS, traffic
from chatomon.conformance.server import ModelServer, Reply, Request, ToolCall
from chatomon.schemas import Message

SECONDS_A_WORD = 0.005

Conversation = Callable[[str], AsyncIterator[str]]
"""Runs the next turn on a message, and streams the reply."""


class Assistant(Protocol):
    async def start(self, subject: str, url: str, models: str) -> None: ...

    def open(self, guarded: bool, history: Sequence[Message]) -> Conversation: ...


class Trial:
    """`subject` is `PEERS` or one of the `INTERFACES`."""

    def __init__(self, subject: str) -> None:
        module = import_module(f"benchmarks.policy.{'peers' if subject == PEERS else 'ours'}")
        self._assistant: Assistant = module.Assistant()
        self._subject = subject
        self._long: dict[bool, Conversation] = {}
        self._order = [False, True]
        self._seconds_a_word, self._calls, self._sent_in_turn = SECONDS_A_WORD, 0, ""

    async def start(self, models: str) -> None:
        """Start the model's server and the assistant, which last as long as the process."""
        self._server = ModelServer(self._answer, record=False).__enter__()
        await self._assistant.start(self._subject, self._server.url, models)
        await self.sample(1)

    def _answer(self, request: Request) -> Reply | str:
        self._calls += 1
        if not request.tool_schemas:
            return "on-topic"
        if request.messages[-1].role == "user":
            return Reply(tool_calls=[ToolCall(traffic.search_help_pages.__name__)])
        self._sent_in_turn = repr(request.messages[-3:])  # The message, the call and its result.
        return Reply(traffic.reply(), chunk_delay=self._seconds_a_word)

    async def sample(self, turn: int) -> list[list[float]]:
        """For the bare and the guarded turn: seconds, seconds to the first text, model calls."""
        self._order.reverse()
        taken = {}
        for guarded in self._order:
            conversation = await self._conversation(guarded, turn)
            self._calls = 0
            taken[guarded] = [*await self._turn(conversation, guarded), self._calls]
            verify((traffic.EMAIL in self._sent_in_turn) != guarded, "only the guard masks")
            verify(len(self._sent_in_turn) > traffic.RESULT_CHARS * 0.9, "the result is sent")
        return [taken[False], taken[True]]

    async def turns_a_second(self, at_once: int) -> float:
        """Of guarded first turns, with a model that takes no time."""
        self._seconds_a_word, began = 0, perf_counter()
        conversations = [self._assistant.open(True, ()) for _ in range(at_once)]
        await asyncio.gather(*(self._turn(each, True) for each in conversations))
        self._seconds_a_word = SECONDS_A_WORD
        return at_once / (perf_counter() - began)

    async def _conversation(self, guarded: bool, turn: int) -> Conversation:
        """A long conversation has had one whole turn, so that its history has been seen."""
        if turn == 1:
            return self._assistant.open(guarded, ())
        if guarded not in self._long:
            history = [
                message
                for _ in range(turn - 2)
                for message in (
                    Message("user", traffic.old_message()),
                    Message("assistant", traffic.reply().replace(traffic.EMAIL, "you")),
                )
            ]
            self._long[guarded] = self._assistant.open(guarded, history)
            await self._turn(self._long[guarded], guarded)
        return self._long[guarded]

    async def _turn(self, conversation: Conversation, guarded: bool) -> tuple[float, float]:
        began, first_text, shown = perf_counter(), 0.0, ""
        async for piece in conversation(traffic.message()):
            first_text = first_text or (perf_counter() - began if piece.strip() else 0.0)
            shown += piece
        verify(shown.startswith("Thank you"), f"the turn is answered, and not with {shown!r}")
        verify((traffic.EMAIL in shown) != guarded, "only the guard masks the reply")
        return perf_counter() - began, first_text
