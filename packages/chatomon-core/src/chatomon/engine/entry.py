"""The gate before storage: decides what of a run's input may be sent and stored."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, Generic

from chatomon import _payload
from chatomon.audit.telemetry import log_failure
from chatomon.engine import replay, wording
from chatomon.engine.caller_history import CallerHistory, conceal_call, conceal_reply
from chatomon.engine.chain import ENGINE, ChainRun, Subject, refuse, run_chain
from chatomon.engine.handover import restore_guidance
from chatomon.engine.history import Conversation
from chatomon.engine.replay import OldText
from chatomon.engine.run_input import Place, RunInput
from chatomon.engine.tools import screen_result
from chatomon.engine.transcript import (
    Checked,
    Instruction,
    Item,
    Native,
    NeutralTranslator,
    ToolOutput,
    Translator,
    is_from_assistant,
    is_from_user,
    is_result,
    is_said,
    replaced_message,
    results_in,
)
from chatomon.engine.turn import STARTED, Ending, Turn
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import History, Message, ToolCall, ToolResult, Verdict
from chatomon.schemas.conversation import Lazy

_NEUTRAL = NeutralTranslator()
_TOO_MUCH = Verdict.block(wording.TOO_MUCH_HISTORY, reason="too_much_history")


class Admission(Mapping[int, Checked], Generic[Native]):
    """What `admit` returns. As a mapping: the change to each message, by its position."""

    def __init__(self, messages: list[Native], first_new: int, changes: dict[int, Checked]) -> None:
        self.messages = messages
        """`[*passed, *new]` as they may be sent and stored. A changed message is a copy."""
        self.first_new = first_new
        """The position in `messages` of the first one that this run answers."""
        self._changes = changes

    def __getitem__(self, position: int) -> Checked:
        return self._changes[position]

    def __iter__(self) -> Iterator[int]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)


async def admit(
    turn: Turn,
    *,
    stored: Sequence[Native] = (),
    passed: Sequence[Native] = (),
    new: Sequence[Native] = (),
    translator: Translator[Native] = _NEUTRAL,
    caller_runs_tools: bool = False,
    has_store: bool = False,
) -> Admission[Native]:
    """Check a run's input. Call this in every run, before the framework sees the input.

    If the turn is refused, go on with the run all the same: the model gate gives the reply. A run
    with no new user message resumes the turn that the history ends with. For messages that are
    put into a run which is under way, call this again with only `new`.

    Args:
        stored: History from the framework's own store. It is trusted, and read only on demand.
        passed: History from the caller, which is checked unless the atom says otherwise. If `new`
            is empty, whatever follows the assistant's last message here is new.
        new: Messages that are known to be new.
        translator: Reads and writes the messages. By default they are neutral items already.
        caller_runs_tools: As for `Nucleus`. Each step of a tool loop is then a resume, so a resume
            gets the guidance and the annotations of the turn's earlier runs.
        has_store: The framework stores this conversation, even if `stored` is still empty. The
            caller will then not send these messages again, so no decision on them is cached.
    """
    if turn.start_error:
        raise turn.start_error
    if not isinstance(stored, Lazy):
        stored = tuple(stored)
        has_store = has_store or bool(stored)
    given = RunInput(
        turn,
        translator,
        stored,
        has_store,
        messages=[*passed, *new],
        first_new=len(passed) if new else translator.first_new(passed),
    )
    last_texts = None
    if turn.phase is STARTED:
        if turn.setup.keepers:
            await _begin_keepers(turn)
        last_texts = await _take_history(given)
    await _take_new(given, last_texts if caller_runs_tools else None)
    turn.advance("admit")
    return Admission(given.messages, given.first_new, given.changes)


async def _take_history(given: RunInput[Any]) -> Sequence[OldText]:
    """Returns the checked texts of the last turn in the caller's history."""
    turn, stored = given.turn, given.stored
    if len(given.messages) > _payload.MAX_HISTORY:
        turn.end(refuse(turn, "input", _TOO_MUCH))
        given.drop_history()
    trusted = [] if turn.setup.checks_old_texts else given.messages[: given.first_new]
    if trusted or isinstance(stored, Lazy) or stored:
        said = given.translator.conversation
        turn.conversation = Conversation(History(lambda: said(chain(stored, trusted))))
    _take_instructions(given)
    if given.first_new and not trusted:
        history = CallerHistory(given)
        await history.read()
        await history.check()
        given.write()
        return history.last_turn
    return ()


async def _take_new(given: RunInput[Any], last_texts: Sequence[OldText] | None) -> None:
    """In a resume, `last_texts` give their guidance again, unless they are None."""
    turn = given.turn
    new = given.read(given.first_new, len(given.messages))
    from_user = [place for place, item in new if is_from_user(item)]
    if turn.phase is STARTED:
        this_turn = _take_tool_steps(given, resumes=not from_user)
        if not from_user:
            await _resume(given, this_turn, last_texts)
    untrusted: list[tuple[Place, Instruction]] = []
    outputs: list[tuple[Place, ToolOutput, ToolCall]] = []
    for place, item in new:
        if isinstance(item, Message) and item.role == "user":
            given.calls.end_response()
            await _check_message(given, place, item, is_last=place == from_user[-1])
        elif isinstance(item, ToolCall):
            given.calls.add(await conceal_call(given, place, item))
        elif isinstance(item, ToolOutput):
            outputs.append((place, item, given.call_behind(item)))
        elif isinstance(item, Instruction):
            if not item.trusted and turn.enforces("input"):
                untrusted.append((place, item))
        elif is_said(item):
            turn.conversation.append(await conceal_reply(given, place, item))
    turn.history = turn.conversation.so_far()
    if untrusted:
        instructions = CallerHistory(given)
        for place, instruction in untrusted:
            instructions.add_message(place, Message("user", instruction.text))
        await instructions.check()
    for place, output, call in outputs:
        checked = await screen_result(
            turn,
            call,
            output.value,
            media=output.media,
            extras=output.extras,
            is_note=output.is_note,
        )
        if checked.changed or checked.metadata:
            given.change(place, checked)
    given.write()


def _take_instructions(given: RunInput[Any]) -> None:
    """A system message at the head of the input belongs to `ctx.instructions`."""
    if len(given.messages) > 1:
        turn, first = given.turn, given.translator.read(given.messages[0])
        if texts := [item.text for item in first if isinstance(item, Instruction) and item.trusted]:
            turn.instructions = "\n\n".join(filter(None, (*texts, turn.instructions)))


def _take_tool_steps(given: RunInput[Any], resumes: bool) -> list[Item]:
    """Find the steps of earlier turns, and return those of this turn, from before a pause."""
    turn, translator = given.turn, given.translator
    stored, old = given.stored, given.messages[: given.first_new]
    this_turn = translator.last_turn([*stored, *old]) if resumes else []

    def earlier_results() -> Iterator[ToolResult]:
        items = list(translator.items(chain(stored, old)))
        yield from translator.hosted_results(chain(stored, old))
        yield from results_in(items[: len(items) - len(this_turn)])

    turn.tools.earlier_results = Lazy(earlier_results)
    return this_turn


async def _resume(
    given: RunInput[Any], this_turn: list[Item], last_texts: Sequence[OldText] | None
) -> None:
    """Take in the steps from before a pause, with any ending and guidance that they led to."""
    turn, calls = given.turn, [item for item in this_turn if isinstance(item, ToolCall)]
    turn.tools.resume(calls, results_in(this_turn))
    last_step = takewhile(lambda item: not is_from_assistant(item), reversed(this_turn))
    endings = (Ending.stored_in(item.metadata) for item in last_step if is_result(item))
    if ending := next(filter(None, endings), None):
        if given.first_new and turn.setup.check_history:
            ending = await _checked_ending(turn, ending)
        turn.resume_ending(ending)
    if last_texts is not None:
        await restore_guidance(turn, last_texts, calls)


async def _checked_ending(turn: Turn, ending: Ending) -> Ending:
    """A caller can write any ending, so the reply must pass, and the orbital must be the atom's."""
    setup, reply = turn.setup, ending.reply
    if reply not in (setup.refusal, setup.error_reply):
        run = await run_chain(turn, "output", Subject(_payload.storable(reply), replayed=True))
        reply = run.text
        if run.stop:  # The first ending stands.
            turn.end(run.stop)
    orbital = ending.orbital if ending.orbital in setup.orbitals else ENGINE
    return Ending(reply, ending.outcome, orbital)


async def _check_message(
    given: RunInput[Any], place: Place, message: Message, is_last: bool
) -> None:
    turn, subject = given.turn, given.subject(message)
    if turn.ending:  # No orbital will see the message.
        replacement = replay.WITHHELD
    else:
        # A conversation that the framework stores does not come back from the caller.
        may_return = given.first_new > 0 or not given.has_store
        subject.cached = may_return and turn.setup.checks_old("input")
        run = await run_chain(turn, "input", subject)
        replacement = replay.replacement_of(run)
        if subject.cached:
            replay.remember(run)
        if run.admitted:
            turn.journal.uninspected += message.attachments
        if is_last or (run.stop and run.stop.error is not None):
            _decide_turn(turn, run)
    if checked := given.replace_text(place, message.content, subject, replacement):
        message = replaced_message(message, checked)
    turn.journal.message = message.content
    turn.conversation.append(message)


async def _begin_keepers(turn: Turn) -> None:
    for keeper in turn.setup.keepers:
        try:
            await keeper.begin(turn)
        except ChatomonConfigError:
            raise
        except Exception as error:  # Whatever needs the vault in this turn fails by itself.
            log_failure("The vault", error)


def _decide_turn(turn: Turn, run: ChainRun) -> None:
    """Let the verdict on the user's last message decide the turn."""
    turn.annotations = run.annotations
    if run.stop is None:
        turn.guide(run.guidance)
    elif run.stop.consequence == "guided_refusal":
        turn.decline(run.stop)
    else:
        turn.end(run.stop)
