"""Decides what becomes of each draft: it is accepted, it is rewritten, or the turn ends."""

from collections.abc import Awaitable, Collection
from dataclasses import replace

from chatomon import _payload
from chatomon.engine import provider_history, wording
from chatomon.engine.chain import ChainRun, refuse
from chatomon.engine.handover import reveal_calls
from chatomon.engine.ledger import ToolStep
from chatomon.engine.nucleus import Nucleus, Reply, Request
from chatomon.engine.release import Release
from chatomon.engine.replies import check_extras, check_json, check_text, keeps_reasoning, own_reply
from chatomon.engine.rules import Stop
from chatomon.engine.tools import check_calls
from chatomon.engine.turn import Turn
from chatomon.schemas import Draft, Message, ToolCall, Verdict
from chatomon.schemas.model import NO_USAGE

_AS_PREPARED = Request()
_EMPTY = Verdict.block(guidance=wording.EMPTY_REPLY, reason="empty_reply")
_ECHO = Verdict.block(guidance=wording.ECHO, reason="guidance_repeated")
_NO_TOOLS = Verdict.block(guidance=wording.NO_TOOLS, reason="tools_are_off")


class Drafting:
    """The drafts that it takes to answer one model call of the framework."""

    def __init__(self, turn: Turn, nucleus: Nucleus) -> None:
        self.turn, self.nucleus = turn, nucleus
        self.usage = NO_USAGE
        self.sent = ""
        """The text that a stream has released, which cannot be taken back."""
        self.accepted: Reply | None = None
        self.request = _AS_PREPARED
        if turn.declined:
            guidance = wording.GUIDED_REFUSAL.format(guidance=turn.declined.verdict.guidance)
            self.request = Request(guidance, tools=False, typed=False)
        elif turn.guidance:
            self.request = Request("\n".join(turn.guidance))

    def next_request(self) -> Request | None:
        """The model call to make, or None if there is a reply."""
        turn = self.turn
        if self.accepted or turn.ending:
            return None
        if turn.provider_history and not self.request.as_prepared:
            raise provider_history.refusal(turn.provider_history)
        turn.journal.drafted = True
        return self.request

    def reply(self) -> Reply:
        turn, accepted, form = self.turn, self.accepted, self.nucleus.form
        if accepted and (self.request.typed or form == "text"):
            reply = accepted
            turn.journal.reply = accepted.output or accepted.text
        elif accepted:  # A typed agent's guided refusal, which is prose.
            reply = own_reply(turn, accepted.text, form, self.usage)
        else:
            assert turn.ending
            reply = own_reply(turn, self._after_sent(turn.ending.reply), form, self.usage)
        turn.last_reply = reply
        return reply

    async def check(
        self, draft: Draft, release: Release | None = None, *, is_supplied: bool = False
    ) -> None:
        """Accept the draft, prepare a rewrite, or end the turn.

        Args:
            is_supplied: A hook gave the draft, so its calls may be edits of calls that have passed.
                The model's own calls are always new, whatever their ids.
        """
        turn = self.turn
        replaced = turn.tools.earlier_versions(draft.calls) if is_supplied else ()
        self.usage += draft.usage
        if draft.hosted_tools or draft.cites:
            turn.note_hosted_tools(draft.hosted_tools, draft.cites)
        if release:
            self.sent = "".join(release.sent)
        stopped = release.stop if release else None
        if draft.refused and not (stopped and (self.sent or stopped.error is not None)):
            return turn.end(await self._provider_refusal(draft, stopped))
        found = await self._check_parts(draft, stopped, replaced)
        if isinstance(found, Reply) and not found.text.startswith(self.sent):
            assert release
            found = release.settled_text_changed()
        if isinstance(found, Reply):
            self.accepted = found
            turn.tools.accept(found.calls, replaced)
            if found.calls_to_run:
                turn.pause()
            turn.replies[found.text] = found.text
            if found.output is not None:
                turn.note_checked(found.output)
        elif self.sent or found.consequence != "rewrite":
            turn.end(found)
        elif turn.attempt > turn.setup.max_retries or not self.nucleus.can_call:
            turn.end(found, "fallback_refusal")
        else:
            self._prepare_rewrite(draft, found)
        return None

    async def _check_parts(
        self, draft: Draft, stopped: Stop | None, replaced: Collection[ToolStep]
    ) -> Reply | Stop:
        """`stopped` is what the output chain has already said of the text, in a stream."""
        turn, nucleus, request = self.turn, self.nucleus, self.request
        if stopped and (self.sent or stopped.error is not None):
            return stopped
        if wording.REVIEW in draft.text and (turn.attempt > 1 or not request.as_prepared):
            return self._refuse(_ECHO)  # Small models repeat what they were told.
        calls: tuple[ToolCall, ...] = ()
        calls_to_run = calls
        output = draft.output if request.typed else None
        if draft.calls and request.tools:
            passed = await check_calls(turn, draft.calls, nucleus.validator, replaced)
            if isinstance(passed, Stop):
                return passed
            calls = passed
            if nucleus.caller_runs_tools:
                if isinstance(passed := await reveal_calls(turn, calls), Stop):
                    return passed
                calls_to_run = passed
        elif (draft.calls or draft.output) and not (draft.text or output):
            return self._refuse(_NO_TOOLS)
        if output is not None:
            run = await self._check_text(output, draft, typed=True)
            if run.stop:
                return run.stop
            output = run.text
        text, beside_calls = draft.text, bool(calls) or output is not None
        if not stopped and (text or not beside_calls):
            typed = nucleus.form == "json" and request.typed and not beside_calls
            run = await self._check_text(_payload.storable(text), draft, typed)
            text, stopped = run.text, run.stop
        if stopped:
            if stopped.error is not None or self.sent or not beside_calls:
                return stopped
            text = ""
        if not (text.strip() or beside_calls or draft.more):  # It would fail the next request.
            return self._refuse(_EMPTY)
        extras = None if stopped or draft.extras is None else await check_extras(turn, draft.extras)
        is_hosted = draft.hosted_tools or draft.cites
        if is_hosted and extras is not draft.extras and not (text.strip() or beside_calls):
            return self._refuse(_EMPTY)  # The hosted steps were all that it held.
        return Reply(
            text=text,
            calls=calls,
            output=output,
            usage=self.usage,
            draft=draft,
            reasoning=await self._keeps_reasoning(draft, calls),
            extras=extras,
            metadata=turn.tools.hosted_metadata() if calls else turn.reply_metadata(),
            calls_to_run=calls_to_run,
        )

    async def _keeps_reasoning(self, draft: Draft, calls: tuple[ToolCall, ...]) -> bool:
        """Signed reasoning cannot be edited, and is valid only after the messages that it saw."""
        if not self.request.as_prepared:
            return False
        return await keeps_reasoning(self.turn, draft.reasoning, bool(calls))

    async def _provider_refusal(self, draft: Draft, stopped: Stop | None) -> Stop:
        """The provider's own words end the turn if they pass. Asking again would not help."""
        words = None
        is_cut_json = self.nucleus.form != "text" and draft.text.lstrip().startswith(("{", "["))
        if draft.text.strip() and not (stopped or is_cut_json):
            run = await check_text(self.turn, draft.text)
            if run.stop and run.stop.error is not None:
                return run.stop
            if not run.stop and run.text.strip() and run.text.startswith(self.sent):
                words = run.text
        return self._refuse(Verdict.block(words, reason="provider_refusal"))

    def _check_text(self, text: str, draft: Draft, typed: bool) -> Awaitable[ChainRun]:
        if typed:
            return check_json(self.turn, text, self.nucleus.validator(None), draft.truncated)
        return check_text(self.turn, text, draft.truncated)

    def _refuse(self, verdict: Verdict) -> Stop:
        return refuse(self.turn, "output", verdict)

    def _prepare_rewrite(self, draft: Draft, stop: Stop) -> None:
        turn, tool = self.turn, stop.ctx.tool
        correction = stop.verdict.guidance or wording.CALL_REFUSED.format(name=tool and tool.name)
        if correction not in turn.corrections:
            turn.corrections += (correction,)
        turn.attempt += 1
        tools_on = stop.side == "tool_call" or stop.verdict is _EMPTY
        self.request = replace(
            self.request,
            rewrite=_rewrite_messages(draft, turn.corrections),
            tools=self.request.tools and tools_on,
        )

    def _after_sent(self, words: str) -> str:
        """The whole reply of a stream that has released some text and then ends with `words`."""
        sent = self.sent
        if words.startswith(sent):
            return words
        return sent + ("" if sent[-1].isspace() else " ") + words


def _rewrite_messages(draft: Draft, corrections: tuple[str, ...]) -> tuple[Message, ...]:
    calls = (
        wording.REJECTED_CALL.format(name=call.name, arguments=call.arguments_json)
        for call in draft.calls
    )
    written = "\n".join(filter(None, (draft.text, draft.output, *calls)))
    review = Message("user", wording.REWRITE.format(guidance="\n".join(corrections)))
    if not written.strip():
        return (review,)
    return Message("assistant", _payload.storable(written)), review
