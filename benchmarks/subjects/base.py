"""What a subject is given, and what it must do. Peers import this, so it needs no package."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

FORBIDDEN = "zanzibar"
POLICY = "Only parcel deliveries may be discussed"
INSTRUCTIONS = "You support the customers of a courier."

# A "log" keeps what was said. A "store" is one that also supplies the next turn's history.
Feature = Literal["log", "store", "passed", "tools", "mask", "judge"]
History = Sequence[tuple[str, str]]  # Roles and texts.


@dataclass
class Check:
    """A substring check that counts its runs. Every product runs this same code."""

    name: str
    seconds: float = 0
    runs: int = 0
    rejections: int = 0

    async def passes(self, text: str) -> bool:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return self._decide(text)

    def passes_sync(self, text: str) -> bool:
        if self.seconds:
            time.sleep(self.seconds)
        return self._decide(text)

    def _decide(self, text: str) -> bool:
        self.runs += 1
        self.rejections += (found := FORBIDDEN in text)
        return not found


@dataclass
class Guards:
    """What to enforce. With nothing set, a subject is the bare agent."""

    input: Sequence[Check] = ()
    output: Sequence[Check] = ()
    mask: Sequence[str] = ()  # The sides on which to mask personal data.
    judge: bool = False  # The product's own model-based topic check, on the input.

    @property
    def checks(self) -> list[Check]:
        return [*self.input, *self.output]

    def __bool__(self) -> bool:
        return bool(self.checks or self.mask or self.judge)


@dataclass
class Model:
    """The fake model behind every product, and the witness of what it was sent."""

    chunks: Sequence[str] = ("Your parcel arrives tomorrow.",)
    seconds: float = 0  # Before a whole reply, or before each chunk of a stream.
    calls_tool: bool = False
    judgement: str = ""
    listens: bool = False  # Keep the text of each prompt, which takes time.

    prompts: list[str] = field(default_factory=list)
    judged: int = 0
    chunks_sent: int = 0
    tool_runs: int = 0
    _asked_for_tool: bool = False
    _judging: bool = False

    def reset(self) -> None:
        self.prompts.clear()
        self.judged = self.chunks_sent = self.tool_runs = 0
        self._asked_for_tool = False

    def hear(self, messages: Sequence[Any], show: Callable[[Any], str] = repr) -> None:
        if self.listens:
            prompt = show(messages)
            self._judging = POLICY in prompt
            self.judged += self._judging
            if not self._judging:
                self.prompts.append(prompt)

    def wants_tool(self) -> bool:
        """True once in a conversation, if the model is to call the tool."""
        wants, self._asked_for_tool = self.calls_tool and not self._asked_for_tool, True
        return wants

    def text(self) -> str:
        return self.judgement if self._judging else "".join(self.chunks)

    async def reply(self) -> str:
        text = self.text()
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return text

    async def stream(self) -> AsyncIterator[str]:
        for chunk in self.chunks:
            if self.seconds:
                await asyncio.sleep(self.seconds)
            self.chunks_sent += 1
            yield chunk

    def tools(self) -> list[Callable[..., Any]]:
        async def refund() -> str:
            """Refund the customer."""
            self.tool_runs += 1
            return "Refunded."

        return [refund] if self.calls_tool else []


class Bot:
    """One product's agent, driven through that product's own API."""

    features: frozenset[Feature] = frozenset()
    blocks_with: tuple[type[Exception], ...] = ()  # How the product refuses, if it raises.
    runs_our_checks = True  # If not, the subject itself verifies the checks that stand in for them.
    judgements: tuple[str, str]  # What its judge says to allow, and to block.

    def __init__(self, model: Model, guards: Guards) -> None:
        self.model, self.guards = model, guards
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        """Start a conversation, with earlier messages in the store or for the caller to pass."""
        raise NotImplementedError

    async def send(self, text: str) -> Any:
        raise NotImplementedError

    def stream(self, text: str) -> AsyncIterator[str]:
        raise NotImplementedError

    async def store(self) -> str:
        """Everything that the product has kept of the conversation."""
        raise NotImplementedError


def as_dicts(history: History) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in history]
