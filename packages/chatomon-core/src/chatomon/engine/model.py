"""The gate around the model.

`Drafting` knows what to do next: call the model with this request, or finish with this reply.
`respond` and `stream` only carry that out, and `stream` also releases text on the way.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from time import perf_counter

from chatomon.engine.drafts import Drafting
from chatomon.engine.nucleus import Aside, Nucleus, Reply, Supplied
from chatomon.engine.plan import require_named_tools
from chatomon.engine.release import Release
from chatomon.engine.replies import check_extras, check_supplied, keeps_reasoning
from chatomon.engine.turn import Turn
from chatomon.schemas import Draft
from chatomon.schemas.model import NO_USAGE

_FILTERED = Draft(refused=True)


async def respond(turn: Turn, nucleus: Nucleus | Supplied) -> Reply:
    """Call the model as often as it takes, perhaps never, and return what may be shown."""
    if isinstance(nucleus, Supplied):
        return await check_supplied(turn, nucleus)
    drafting = _begin(turn, nucleus)
    if supplied := nucleus.supplied:
        if repeated := await _same_as_last(turn, supplied):
            return repeated
        if not turn.is_refusing():
            turn.journal.drafted = True
            if turn.listener:
                turn.listener.on_supplied(supplied)
            await drafting.check(replace(supplied, usage=NO_USAGE), is_supplied=True)
        elif turn.declined and not nucleus.can_call:
            turn.end(turn.declined, "fallback_refusal")
    model = turn.listener.wrap_model(nucleus) if turn.listener else nucleus
    while request := drafting.next_request():
        began = perf_counter()
        try:
            draft = await model.call(request)
        except Exception as error:
            if not _is_content_filter(error):
                raise
            draft = _FILTERED
        turn.journal.add_call(turn.attempt, began, request, draft)
        await drafting.check(draft)
    return drafting.reply()


async def stream(turn: Turn, nucleus: Nucleus) -> AsyncGenerator[str | Aside | Reply, None]:
    """`respond`, yielding pieces as they clear, then the reply. The texts join to its text."""
    drafting = _begin(turn, nucleus)
    model = turn.listener.wrap_model(nucleus) if turn.listener else nucleus
    release = None
    while request := drafting.next_request():
        release, draft, began = Release(turn, nucleus, request), Draft(), perf_counter()
        try:
            async with aclosing(model.stream(request)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Draft):
                        draft = piece
                    elif cleared := await release.offer(piece):
                        yield cleared
                    elif release.stop and release.sent:
                        break
        except Exception as error:
            if not _is_content_filter(error):
                raise
            draft = _FILTERED
        turn.journal.add_call(turn.attempt, began, request, draft)
        await drafting.check(draft, release)
    reply = drafting.reply()
    if release and reply.draft:
        for aside in release.held_asides:
            yield aside
    if rest := reply.text[len(drafting.sent) :]:
        yield rest
    yield reply


def _begin(turn: Turn, nucleus: Nucleus) -> Drafting:
    turn.require_admitted()
    turn.anchor()
    turn.max_tokens = nucleus.max_tokens or turn.max_tokens
    turn.instructions = nucleus.instructions or turn.instructions
    turn.model = nucleus.asks or turn.model
    if turn.setup.named_tools:
        require_named_tools(turn.setup.named_tools, nucleus.tool_names, nucleus.has_other_tools)
    return Drafting(turn, nucleus)


def _is_content_filter(error: BaseException) -> bool:
    """OpenAI's client raises when a filter stops a prompt, or a reply that the client parses.

    A framework may raise an error of its own from that one.
    """
    return any(
        getattr(each, "code", None) == "content_filter"
        or type(each).__name__ == "ContentFilterFinishReasonError"
        for each in (error, error.__cause__)
    )


async def _same_as_last(turn: Turn, draft: Draft) -> Reply | None:
    """The model gate's last reply, if a hook has kept its text and calls. Additions are checked."""
    last = turn.last_reply
    if last is None or (last.draft and turn.ending):
        return None
    if (draft.text, draft.calls, draft.output) != (last.text, last.calls, last.output):
        return None
    reasoning = not draft.reasoning or await keeps_reasoning(
        turn, draft.reasoning, bool(draft.calls)
    )
    extras = await check_extras(turn, draft.extras)
    return replace(last, draft=draft, usage=draft.usage, reasoning=reasoning, extras=extras)
