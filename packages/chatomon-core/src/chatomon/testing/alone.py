"""One orbital, on one text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from chatomon import _payload, _validation, blocking
from chatomon.engine import Engine
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.schemas import Asks, OrbitalContext, Side, ToolCall, Verdict
from chatomon.testing.script import Answers, Call
from chatomon.testing.turn import ScriptedTurn
from chatomon.vault.scratch import ScratchVaults


def check(
    orbital: Orbital,
    subject: str | Call | Mapping[str, Any],
    *,
    side: Side | None = None,
    answers: Answers = (),
    live: Asks | None = None,
    **context: Any,
) -> Verdict:
    """Return the orbital's verdict. Whatever its check raises reaches the test.

    Args:
        subject: A text; a `Call`, for its arguments or on the `tool_result` side its result; or a
            dict, as typed output.
        side: By default `tool_call` for a call, `output` for a dict, and otherwise `input` if the
            orbital serves it.
        answers: What `ctx.ask` is told.
        live: A connector whose real model takes the questions that `answers` does not.
        context: Other fields of the `OrbitalContext`, such as `history` or `metadata`.
    """
    if not isinstance(orbital, Orbital):
        raise ChatomonConfigError("check() takes one orbital. For groups, use a Rehearsal.")
    side = _validation.choice("side", side or _usual_side(orbital, subject), sorted(orbital.sides))
    value: Any = subject
    if isinstance(subject, Call):
        context.setdefault("tool", ToolCall(subject.name, subject.arguments))
        value = subject.result if side == "tool_result" else dict(subject.arguments)
    message, form = (subject, "text") if isinstance(subject, str) else _payload.render(value)
    turn = ScriptedTurn(Engine(atom_name="test"), None, None, None, answers, live)
    ctx = OrbitalContext(side, message, turn.id, is_json=form == "json", _turn=turn)
    ctx = replace(ctx, _orbital=orbital.name, **context)
    verdict = blocking.run(_on_loop(orbital, ctx))
    assert isinstance(verdict, Verdict), f"{orbital.name!r} returned {verdict!r}, not a Verdict."
    return verdict


async def _on_loop(orbital: Orbital, ctx: OrbitalContext) -> object:
    return await blocking.on_loop(ScratchVaults().use_in(orbital.check(ctx)))


def _usual_side(orbital: Orbital, subject: object) -> Side:
    if isinstance(subject, Call):
        return "tool_call" if "tool_call" in orbital.sides else "tool_result"
    if isinstance(subject, str) and "input" in orbital.sides:
        return "input"
    return "output" if "output" in orbital.sides else min(orbital.sides)
