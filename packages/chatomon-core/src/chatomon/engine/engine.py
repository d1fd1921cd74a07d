"""Starts turns, and takes them through the gates for a caller who has no connector."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from chatomon.engine.drafts import Drafting
from chatomon.engine.entry import admit
from chatomon.engine.nucleus import Nucleus
from chatomon.engine.setup import Setup
from chatomon.engine.tools import screen_result
from chatomon.engine.turn import Turn
from chatomon.schemas import Asks, Draft, Message, ToolCall, TurnReport


class Decision(NamedTuple):
    """What to do with a text."""

    kind: Literal["proceed", "reply", "guided_refusal", "accept", "replace", "regenerate"]
    message: str | None = None
    """On the input side, what to store and send: the message, its edit, or the placeholder."""
    reply: str | None = None
    """What to show the user."""
    guidance: str | None = None
    """What to tell the model, in its next call only."""
    call: ToolCall | None = None
    """The tool call to run."""
    result: Any = None
    """The tool result for the model to read."""


class Engine(Setup):
    """Applies four chains of orbitals by the rules of a turn. The keywords are those of `Atom`."""

    def start_turn(
        self,
        *,
        conversation_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        model: Asks | None = None,
        instructions: str | None = None,
        user_id: str | None = None,
    ) -> Turn:
        """Begin a turn. `model`, any connector, is what `ctx.ask` asks."""
        turn = Turn(self, conversation_id, metadata, max_tokens, model, instructions, user_id)
        turn.choose_tenant()
        return turn

    async def run_input(
        self, turn: Turn, message: str, history: Sequence[Message] = ()
    ) -> Decision:
        """Check a user's message: `proceed`, `reply` or `guided_refusal`. `history` is trusted."""
        admission = await admit(
            turn, stored=history, new=[Message("user", message)], has_store=True
        )
        stored = admission.messages[0].content
        if turn.ending:
            return Decision("reply", message=stored, reply=turn.ending.reply)
        guidance = Drafting(turn, _OWN_LOOP).request.guidance
        if turn.declined:
            return Decision("guided_refusal", message=stored, guidance=guidance)
        return Decision("proceed", message=stored, guidance=guidance)

    async def run_output(self, turn: Turn, reply: str, *, truncated: bool = False) -> Decision:
        """Check a draft: `accept` it as it is, `replace` it with `.reply`, or `regenerate` it."""
        drafting = await _checked(turn, Draft(reply, truncated=truncated))
        if not drafting.accepted:
            return _rejection(turn)
        text = drafting.reply().text
        return Decision("accept" if text == reply else "replace", reply=text)

    async def run_tool_call(self, turn: Turn, call: ToolCall) -> Decision:
        """Check a call: `proceed` with `.call`, `regenerate` its draft, or `replace` the reply."""
        accepted = (await _checked(turn, Draft(calls=(call,)))).accepted
        return Decision("proceed", call=accepted.calls[0]) if accepted else _rejection(turn)

    async def run_tool_result(self, turn: Turn, call: ToolCall, result: Any) -> Decision:
        """Check a result: store `.result`, then `proceed`, or end the turn with a `reply`."""
        turn.advance("admit")
        if not turn.tools.is_waiting(turn.tools.step(call)):
            turn.tools.accept([call])
        result = (await screen_result(turn, call, result)).value
        if turn.ending:
            return Decision("reply", result=result, reply=turn.ending.reply)
        return Decision("proceed", result=result, guidance="\n".join(turn.guidance) or None)

    async def finish_turn(self, turn: Turn) -> TurnReport:
        """End the turn, deliver its report to `on_turn` and any scope, and return it."""
        await turn.close()
        return turn.report()


_OWN_LOOP = Nucleus()
"""The model of a caller who uses the engine alone, and so makes every call to it."""


async def _checked(turn: Turn, draft: Draft) -> Drafting:
    """A draft may be checked without any input, as an evaluation does."""
    turn.advance("admit")
    drafting = Drafting(turn, _OWN_LOOP)
    if drafting.next_request():
        await drafting.check(draft)
    return drafting


def _rejection(turn: Turn) -> Decision:
    if turn.ending:
        return Decision("replace", reply=turn.ending.reply)
    return Decision("regenerate", guidance="\n".join(turn.corrections))
