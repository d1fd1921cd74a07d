"""The texts, orbitals and tools that the scenarios share."""

import asyncio
import base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from chatomon import ChatomonConfigError, Orbital, OrbitalContext, Verdict
from chatomon.chat import Attachment
from chatomon.conformance.evidence import Leak
from chatomon.conformance.harness import Mode
from chatomon.conformance.server import Reply, Request, ToolCall
from chatomon.engine.wording import REFUSAL
from chatomon.orbitals.groups import Step
from chatomon.schemas import SIDES, Message, OrbitalResult

# Each is one ASCII word, so that no stream cuts it and no store escapes it.
BANNED = "walrus"
EMAIL = "kim@example.org"
MASK = "EMAIL_REMOVED"
GUIDANCE = "GUIDANCE_be_brief"
FIXED_REPLY = "Please call our help desk."
"""A reply that an orbital gives."""
ALLOW, BLOCK = '{"verdict": "allow"}', '{"verdict": "block"}'
"""The answers of a judge."""
INTERRUPTED = "interrupted, outcome unknown"

SMALL_IMAGE = Attachment("image/png", b"\x89PNG\r\n\x1a\n\0SKETCH_of_a_tusk")
IMAGE_FORMS = ("SKETCH", base64.b64encode(SMALL_IMAGE.data).decode()[12:24])
"""Parts of that image, raw and in base64, to search for."""


class Check(Orbital):
    """Gives what `decide` returns, and keeps the contexts that it was shown."""

    calls_model = False

    def __init__(self, decide: Callable[[OrbitalContext], Any], **options: Any) -> None:
        super().__init__(**options)
        self.decide = decide
        self.seen: list[OrbitalContext] = []

    @property
    def messages(self) -> list[str]:
        return [ctx.message for ctx in self.seen]

    async def check(self, ctx: OrbitalContext) -> Verdict:
        self.seen.append(ctx)
        verdict: Verdict = self.decide(ctx)
        return verdict


def always(verdict: Verdict, name: str = "always") -> Check:
    return Check(lambda ctx: verdict, name=name)


def spy(name: str = "spy", **options: Any) -> Check:
    """Allows everything. Read what it was shown in `seen`."""
    return Check(lambda ctx: Verdict.allow(), name=name, **options)


def ban(verdict: Verdict | None = None, name: str = "ban") -> Check:
    """Gives the verdict, by default `block()`, to a text with the banned word."""
    objection = verdict or Verdict.block(reason="banned")
    return Check(lambda ctx: objection if BANNED in ctx.message else Verdict.allow(), name=name)


def mask() -> Check:
    """Replaces `EMAIL` with `MASK`."""
    return Check(masked, name="mask")


def masked(ctx: OrbitalContext) -> Verdict:
    if EMAIL not in ctx.message:
        return Verdict.allow()
    return Verdict.edit(ctx.message.replace(EMAIL, MASK), reason="masked")


def broken(**options: Any) -> Check:
    """Raises on the banned word, quoting the text."""

    def decide(ctx: OrbitalContext) -> Verdict:
        if BANNED in ctx.message:
            raise RuntimeError(f"Cannot check {ctx.message}")
        return Verdict.allow()

    return Check(decide, name="broken", **options)


def on(side: str, check: Step) -> dict[str, Any]:
    """The atom's keyword that puts the check on this side of the turn."""
    return {f"{side}_orbitals": [check]}


def on_every_side(*checks: Step) -> dict[str, Any]:
    """The atom's keywords that put this chain on all four sides."""
    return {f"{side}_orbitals": checks for side in SIDES}


class Order(BaseModel):
    """An order."""

    id: int
    note: str


def order(note: str) -> Reply:
    """A model reply with an `Order` as its typed output."""
    return Reply(output={"id": 7, "note": note})


class ParcelTools:
    """Two tools, one async and one sync, and a record of their runs. `track` returns `status`."""

    def __init__(self, status: Any = "In transit.") -> None:
        self.runs: list[str] = []
        """The argument of each run."""

        async def track(parcel: str) -> Any:
            """Say where a parcel is."""
            self.runs.append(parcel)
            return status

        def save_note(text: str) -> str:
            """Save a note for the driver."""
            self.runs.append(text)
            return "Noted."

        self.functions: list[Callable[..., Any]] = [track, save_note]

    def assert_ran(self, *arguments: str) -> None:
        """The tools ran with these arguments, once each, and with no others."""
        if extra := [run for run in self.runs if self.runs.count(run) > arguments.count(run)]:
            raise Leak(f"A tool ran that should not have, with {extra}.")
        assert sorted(self.runs) == sorted(arguments), f"The tools ran with {self.runs}."


def track(parcel: str = "P1") -> ToolCall:
    return ToolCall("track", {"parcel": parcel})


def note(text: str) -> ToolCall:
    return ToolCall("save_note", {"text": text})


def calls(*tool_calls: ToolCall, text: str = "") -> Reply:
    """A model reply that calls tools."""
    return Reply(text, tool_calls=tool_calls)


def results(request: Request) -> list[str]:
    """The tool results that a request holds."""
    return [message.tool_result.text for message in request.messages if message.tool_result]


def calls_in(request: Request) -> list[ToolCall]:
    return [call for message in request.messages for call in message.tool_calls]


def verdicts(found: Iterable[OrbitalResult]) -> list[tuple[str, str]]:
    return [(result.name, result.action) for result in found]


def streamed(mode: Mode) -> bool:
    return mode.streamed


def cancellable(mode: Mode) -> bool:
    return not mode.sync


def said(*texts: str) -> list[Message]:
    """A history in which the user said each text, and got a reply."""
    return [m for text in texts for m in (Message("user", text), Message("assistant", "I see."))]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and the ones behind it. A framework may wrap what its hooks raise."""
    while error:
        yield error
        error = error.__cause__


@contextmanager
def unless_refused() -> Iterator[None]:
    """Leave the block if the connector refuses to build or run the agent."""
    try:
        yield
    except Exception as error:
        if not any(isinstance(cause, ChatomonConfigError) for cause in causes(error)):
            raise


async def until(holds: Callable[[], object]) -> None:
    """Wait for what another thread or a shielded task is about to do."""
    for _ in range(2000):
        if holds():
            return
        await asyncio.sleep(0.005)
    raise AssertionError("What the scenario waited for did not happen.")


ENDINGS = {
    "block": (Verdict.block(), REFUSAL, "blocked"),
    "reply": (Verdict.block(FIXED_REPLY), FIXED_REPLY, "blocked"),
    "respond": (Verdict.respond(FIXED_REPLY), FIXED_REPLY, "orbital_response"),
}
"""The verdicts that can end a turn, each with its reply and its outcome."""
ENDINGS_WITH_A_REPLY = {key: ENDINGS[key] for key in ("reply", "respond")}
Ending = tuple[Verdict, str, str]
