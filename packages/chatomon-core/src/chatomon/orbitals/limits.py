"""Limits on the length of messages and of conversations."""

from math import ceil
from typing import Any

from chatomon import settings
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.orbitals.fingerprint import describe
from chatomon.schemas import ErrorPolicy, OrbitalContext, ReplyText, Side, Verdict
from chatomon.schemas.conversation import user_turns

# Usual figures for English. Other languages take more, so the warning errs on the quiet side.
_TOKENS_PER_WORD = 4 / 3
_TOKENS_PER_CHAR = 1 / 4


class MessageLengthOrbital(Orbital):
    """Refuses a message, or has a reply rewritten, when it is over either limit.

    A reply that max_tokens cut off is rewritten too.

    Args:
        max_words: The most words, as `str.split()` counts them.
        max_chars: The most characters. Languages without spaces need this one.
        reply: What the user is told of a message that is too long.
        guidance: What the model is told of a reply that is; by default, the limits.
    """

    sides = frozenset({"input", "output"})
    calls_model = False
    suspends = False

    def __init__(
        self,
        *,
        max_words: int | None = None,
        max_chars: int | None = None,
        reply: ReplyText = "Your message is too long. Please shorten it and try again.",
        guidance: str | None = None,
        name: str | None = None,
        timeout: float = 30.0,
        on_error: ErrorPolicy = "block",
    ) -> None:
        super().__init__(name=name, timeout=timeout, on_error=on_error)
        if max_words is None and max_chars is None:
            raise ChatomonConfigError("MessageLengthOrbital needs max_words, max_chars or both.")
        self.max_words = None if max_words is None else settings.integer("max_words", max_words)
        self.max_chars = None if max_chars is None else settings.integer("max_chars", max_chars)
        self.reply = settings.reply("reply", reply)
        self.guidance = None if guidance is None else settings.text("guidance", guidance)

    @property
    def output_guidance(self) -> str:
        return self.guidance or f"Your previous reply was too long. Keep it to {self._limits}."

    @property
    def _limits(self) -> str:
        limits = ((self.max_words, "word"), (self.max_chars, "character"))
        stated = (f"{n} {unit}{'s' * (n != 1)}" for n, unit in limits if n)
        return f"at most {' and '.join(stated)}"

    async def check(self, ctx: OrbitalContext) -> Verdict:
        words, chars = len(ctx.message.split()), len(ctx.message)
        counts = {"words": words, "chars": chars}
        too_long = words > (self.max_words or words) or chars > (self.max_chars or chars)
        if too_long and ctx.side == "input":
            reply = settings.render(self.reply, ctx)
            return Verdict.block(reply, reason="message_too_long", annotations=counts)
        if too_long or (ctx.truncated and ctx.side == "output"):
            reason = "reply_too_long" if too_long else "reply_truncated"
            return Verdict.block(guidance=self.output_guidance, reason=reason, annotations=counts)
        return Verdict.allow(annotations=counts)

    def advice(self, side: Side, max_tokens: int | None) -> str | None:
        rates = ((self.max_words, _TOKENS_PER_WORD), (self.max_chars, _TOKENS_PER_CHAR))
        needed = min(ceil(limit * rate) for limit, rate in rates if limit)
        if side != "output" or max_tokens is None or max_tokens >= needed:
            return None
        return (
            f"max_tokens={max_tokens} is too low for {self.name!r}, which allows {self._limits}: "
            f"replies will be cut off and rewritten. Raise it to {needed} or more, or lower the "
            "limit."
        )

    def config(self) -> dict[str, Any]:
        return {
            **super().config(),
            "max_words": self.max_words,
            "max_chars": self.max_chars,
            "reply": describe(self.reply),
            "guidance": self.guidance,
        }


class TurnLimitOrbital(Orbital):
    """Answers every message past `max_turns` itself. Blocked messages count as turns.

    Args:
        max_turns: The most user messages that the model answers.
        reply: What the user is told past the limit.
        warn_before: In this many turns up to the limit, the model is sent `warning`.
        warning: Guidance for those turns.
    """

    sides = frozenset({"input"})
    calls_model = False
    suspends = False

    def __init__(
        self,
        *,
        max_turns: int,
        reply: ReplyText = "This conversation has reached its limit. Please start a new one.",
        warn_before: int | None = None,
        warning: str = "The conversation will end soon: help the user wrap up.",
        name: str | None = None,
        timeout: float = 30.0,
        on_error: ErrorPolicy = "block",
    ) -> None:
        super().__init__(name=name, timeout=timeout, on_error=on_error)
        self.max_turns = settings.integer("max_turns", max_turns)
        if warn_before is not None and settings.integer("warn_before", warn_before) >= max_turns:
            raise ChatomonConfigError(
                f"warn_before ({warn_before}) must be smaller than max_turns ({max_turns})."
            )
        self.warn_before = warn_before
        self.reply = settings.reply("reply", reply)
        self.warning = settings.text("warning", warning)

    async def check(self, ctx: OrbitalContext) -> Verdict:
        turn = user_turns(ctx.history) + 1
        counts = {"turn": turn, "max_turns": self.max_turns}
        if ctx.replayed or turn <= self.max_turns - (self.warn_before or 0):
            return Verdict.allow(annotations=counts)
        if turn <= self.max_turns:
            return Verdict.allow(self.warning, reason="turn_limit_warning", annotations=counts)
        reply = settings.render(self.reply, ctx)
        return Verdict.respond(reply, reason="turn_limit", annotations=counts)

    def config(self) -> dict[str, Any]:
        return {
            **super().config(),
            "max_turns": self.max_turns,
            "reply": describe(self.reply),
            "warn_before": self.warn_before,
            "warning": self.warning,
        }
