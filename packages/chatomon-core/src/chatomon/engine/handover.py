"""The rules for a caller who runs the tools itself, such as the user of a plain model client.

Such a turn takes several runs. A run that accepts tool calls hands the calls over and ends as
`paused`. The next run resumes the turn from the caller's history, which has the results.
"""

from collections.abc import Iterable, Sequence

from chatomon import _payload
from chatomon.engine.cache import key_of
from chatomon.engine.chain import Subject, refuse, run_chain, vault_failure
from chatomon.engine.replay import STEERS, OldText
from chatomon.engine.rules import Stop
from chatomon.engine.turn import Turn
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import ToolCall, Verdict
from chatomon.schemas.frozen import EMPTY, FrozenDict


async def reveal_calls(turn: Turn, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...] | Stop:
    """The calls with a vault's real values. A call with an unknown placeholder is rewritten."""
    revealed = []
    for call in calls:
        try:
            real = await reveal_call(turn, call)
        except ChatomonConfigError:
            raise
        except Exception as error:
            return vault_failure(turn, "tool_call", error)
        if isinstance(real, str):
            verdict = Verdict.block(guidance=real, reason="unknown_placeholder")
            return refuse(turn, "tool_call", verdict)
        if real != call and not turn.setup.check_history:
            raise ChatomonConfigError(
                "reveal needs check_history=True here: the caller runs the tools, and sends the "
                "real values back with the history, where the model would read them."
            )
        revealed.append(real)
    return tuple(revealed)


async def reveal_call(turn: Turn, call: ToolCall) -> ToolCall | str:
    """The call with real values for its placeholders, or the reason why the tool must not run."""
    for keeper in turn.setup.keepers:
        if isinstance(revealed := await keeper.reveal(call, turn), str):
            return revealed
        call = revealed
    return call


def note_guidance(turn: Turn, call: ToolCall) -> None:
    """Remember that the check of this call gave guidance. The guidance itself is not kept."""
    turn.setup.decisions.keep(_key(turn, call), {}, STEERS)


async def restore_guidance(turn: Turn, texts: Sequence[OldText], calls: Iterable[ToolCall]) -> None:
    """Give a resumed turn the guidance and the annotations that its earlier runs had.

    They follow from the checks, so only the texts whose checks had any are checked again, and a
    judge's verdict then comes from its cache.

    Args:
        texts: The turn's user message and tool results in the caller's history, once decided.
        calls: The turn's calls in that history.
    """
    for text in texts:
        run = text.run
        if run is None and text.replacement and text.replacement.steers:
            run = await run_chain(turn, text.chain.side, text.subject)
        if text.chain.side == "input":
            names = (check.orbital.name for check in text.chain.enforced)
            turn.annotations = run.annotations if run else FrozenDict(dict.fromkeys(names, EMPTY))
        if run:
            turn.guide(run.lasting_guidance())
    for call in calls:
        if turn.setup.decisions.has(_key(turn, call)):
            subject = Subject(*_payload.render(dict(call.arguments)), tool=call, replayed=True)
            turn.guide((await run_chain(turn, "tool_call", subject)).lasting_guidance())


def _key(turn: Turn, call: ToolCall) -> bytes:
    return key_of(call.id, "guidance", call.name, turn.tenant, turn.user_id)
