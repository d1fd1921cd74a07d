"""What the model gate asks of a connector, and what it gives back."""

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from chatomon._payload import Validator
from chatomon.engine import wording
from chatomon.engine.transcript import HOSTED_KEY, OUTCOME_KEY, Item
from chatomon.errors import TurnRefused
from chatomon.schemas import Asks, Draft, Message, ToolCall, Usage
from chatomon.schemas.frozen import EMPTY
from chatomon.schemas.model import NO_USAGE

ReplyForm = Literal["text", "json", "tool"]


@dataclass(frozen=True, slots=True)
class Request:
    """How one model call differs from the one that the framework prepared. None of it is stored.

    The system text, the declared tools and the earlier messages always stay as they were, since
    prompt caches and signed reasoning depend on them.
    """

    guidance: str | None = None
    """What the orbitals tell the model. It is part of `messages`."""
    rewrite: tuple[Message, ...] = ()
    """The rejected draft and the reason. They are part of `messages`."""
    tools: bool = True
    """If False, keep the tools declared, and let the model call none but the output tool."""
    typed: bool = True
    """If False, the model must write prose: no call of the output tool, no response format."""

    @property
    def messages(self) -> tuple[Message, ...]:
        """To send after the framework's own messages."""
        if self.guidance is None:
            return self.rewrite
        return Message("user", wording.GUIDANCE.format(guidance=self.guidance)), *self.rewrite

    @property
    def as_prepared(self) -> bool:
        """Whether this is just the call that the framework prepared."""
        return self.guidance is None and not self.rewrite

    def instruct(self, instructions: str | None) -> str | None:
        """The system text to send, given the agent's own. Guidance never changes it."""
        return instructions


@dataclass(frozen=True, slots=True)
class Aside:
    """A native piece of a stream, such as reasoning, that may leave only if no orbital minds."""

    native: Any


@dataclass(frozen=True, slots=True)
class Reply:
    """The one response that the framework may show and store for this model call."""

    OUTCOME_KEY: ClassVar[str] = OUTCOME_KEY
    """In `metadata`: the outcome and the turn's id."""
    HOSTED_KEY: ClassVar[str] = HOSTED_KEY
    """In `metadata`: the tools that the provider has run. Later turns read this key back."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    """Those of the draft, in order, with any new arguments. Or none."""
    output: str | None = None
    """The JSON to pass to the output tool."""
    usage: Usage = NO_USAGE
    """Of every draft that it took, rejected ones included."""
    draft: Draft | None = None
    """The accepted draft. None if the turn has ended with a reply of the atom's."""
    reasoning: bool = False
    """Whether the draft's reasoning may stay in the response."""
    refused: TurnRefused | None = None
    """Set if the agent cannot return `text`, a refusal, since it is typed.

    Store the text if the framework can end the run with it; leaving the turn then raises this.
    Otherwise raise it from the model call.
    """
    extras: Any = None
    """The draft's extras, masked in place. None if they must go."""
    value: Any = None
    """For a `Supplied` reply, the value that may be shown. For a typed refusal, its value."""
    metadata: Mapping[str, Any] = EMPTY
    """For a final reply, the outcome; for any reply, the tools that the provider has run.

    Put it in the framework's metadata, streamed and stored.
    """
    calls_to_run: tuple[ToolCall, ...] = ()
    """If `Nucleus.caller_runs_tools`: `calls`, with a vault's real values where it reveals any."""

    @property
    def edited(self) -> bool:
        """Whether the draft's native text, calls, output or extras cannot be reused as they are."""
        draft = self.draft
        return (
            draft is None
            or (self.text, self.calls, self.output) != (draft.text, draft.calls, draft.output)
            or self.extras is not draft.extras
        )

    def has_kept(self, key: str) -> bool:
        """Whether all that the draft's extras hold under this key has passed unchanged.

        A hosted tool's steps are signed or encrypted together with the reasoning, so they cannot
        be masked. Unless they are kept, drop both.
        """
        if self.draft is None:
            return False
        given = (self.draft.extras or EMPTY).get(key)
        return not given or (self.extras or EMPTY).get(key) == given


@dataclass(frozen=True, slots=True)
class Supplied:
    """A reply that no model call of this turn wrote: a cache's, a callback's, another agent's.

    Pass it to `respond` in place of a `Nucleus`. It cannot be rewritten. A reply that the turn
    has checked is not checked twice, so pass whatever may have come from elsewhere.
    """

    value: Any
    """A text, or a typed value."""
    form: ReplyForm = "text"
    """Anything but `"text"` says that the agent is typed, and that a text is JSON."""
    validate: Validator | None = None
    """The schema that an edit must fit."""
    beside_calls: bool = False
    """Whether the text stands beside tool calls. If it is blocked, it is then only dropped."""
    extras: Any = None
    """As for `Draft`."""
    reasoning: str = ""
    """As for `Draft`."""
    is_note: bool = False
    """Whether the value is no reply, but a text that is stored or shown, such as a plan. If it is
    blocked, the `Reply` is empty and has no draft, and the turn ends unless `beside_calls`."""


class Nucleus:
    """One model call that a framework has prepared, which the gate may make several times.

    Under the sync driver these methods simply block.
    """

    form: ReplyForm = "text"
    """How the agent takes its final reply: prose will do, JSON as text, or the output tool."""
    has_tools: bool = False
    """Whether the model is offered any tool besides the output tool."""
    tool_names: Collection[str] = ()
    """The names of those tools, with which the rules of tool orbitals are compared."""
    has_other_tools: bool = True
    """False if the agent can never be offered a tool that is not in `tool_names`."""
    max_tokens: int | None = None
    instructions: str | None = None
    """The system text of the call, for `ctx.instructions`."""
    asks: Asks | None = None
    """What `ctx.ask` asks from now on, if the framework has chosen a model for this call."""
    supplied: Draft | None = None
    """A response that a cache or a hook has given in the model's place. It is the first draft."""
    can_call: bool = True
    """False if the model is out of reach. The turn then ends unless `supplied` is accepted."""
    caller_runs_tools: bool = False
    """True if no tool gate follows. A reply with calls then ends the run as `paused`: give the
    caller `Reply.calls_to_run`, and pass the next run's history to `admit`, with the results."""

    async def call(self, request: Request) -> Draft:
        """Call the model once. Only a nucleus whose `can_call` is false may leave this out."""
        raise NotImplementedError(f"{type(self).__name__} needs a call method.")

    @staticmethod
    def out_of_reach(draft: Draft) -> "Nucleus":
        """A nucleus that has written this draft, and cannot be asked for a rewrite."""
        nucleus = Nucleus()
        nucleus.supplied, nucleus.can_call = draft, False
        return nucleus

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        """Yield the text as it comes, then the whole draft. Tool calls are only in the draft."""
        draft = await self.call(request)
        yield draft.text
        yield draft

    def prepared_items(self) -> Iterable[Item] | None:
        """The system text and the messages that the framework has prepared, for the studio.

        Each call sends these, and then its request's `messages`. None if they are not known.
        """
        return None

    def validator(self, tool: str | None) -> Validator | None:
        """The schema of a tool's arguments, or for None of the typed output, where it is known."""
        return None
