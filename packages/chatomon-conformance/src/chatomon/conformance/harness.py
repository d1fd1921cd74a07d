"""What the author of a connector supplies, so that code which knows no framework can drive it.

A harness needs neither pytest nor the suite:

    with ModelServer(["Hello."]) as server:
        async with MyHarness(server.url) as harness:
            connector = harness.connector(Needs())
            agent = Atom(name="bot", connector=connector).build()
            for mode in harness.modes:
                chat = harness.chat(connector, agent, mode)
"""

import asyncio
import contextvars
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Collection,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel

from chatomon.chat import Chat
from chatomon.conformance.server.request import ProtocolName
from chatomon.conformance.shared_mcp import SharedMCP
from chatomon.connectors.base import Connector, TurnMetadata
from chatomon.schemas import Message, ToolCall, Usage

T = TypeVar("T")

OptionalFeature = Literal[
    "middleware",  # `Needs.middleware` and `Needs.detailed_errors`.
    "tool_media",  # `Needs.media`.
    "imported_history",  # `Harness.import_history`, and `replay` without a conversation id.
    "reply_metadata",  # `Harness.shown_metadata` and `Harness.stored_metadata`.
    "new_event_loops",  # `Needs.new_event_loops`.
    "users",  # `Harness.assign_user`: a conversation id is unique only for one user.
    "spans",  # The framework writes OpenTelemetry spans, inside `Harness.instrumented`.
    "after_model",  # `Middleware.after_model`.
    "tool_artifacts",  # `Needs.artifacts`.
    "mcp",  # `Harness.mcp_tools` and `Needs.mcp_tools`.
    "caller_results",  # `Harness.pass_tool_result`, with no later messages.
    "resent_results",  # `Harness.pass_tool_result`, with later messages.
    "hosted_tools",  # The connector sets `Draft.hosted_tools`.
    "thinking_budget",  # `Needs.thinking_budget`.
    "provider_history",  # `Harness.history_settings` and `Needs.model_settings`.
]
"""The features that a harness has only if it names them in `offers`."""

Feature = Literal[
    "streaming",  # A mode with `streamed`.
    "sync",  # A mode with `sync`.
    "tools",
    "runs_tools",  # A tool runs inside a run. If not, each step of a tool loop is a run of its own.
    "repeated_ids",  # A tool call can have the id of a call in an earlier response.
    "shared_ids",  # Several tool calls of one response can have one id.
    "limit_at_build",  # `max_tokens` is known before the first run.
    "own_store",  # The framework loads a history that it trusts.
    "direct_results",  # A tool's result can be the final reply.
    "text_before_calls",  # A run goes on after a response that has both text and calls.
    "hang_ups",  # Without a guard, closing a stream closes the connection to the model.
    "approvals",
    "approval_edits",  # An approver can change a call's arguments.
    "approval_notes",  # An approver can send text with a denial.
    "typed_output",
    "sub_agents",
    "from_agent",
    "attachments",  # They reach the model.
    "several_messages",  # One run can take several new user messages.
    "caller_history",  # `Harness.replay`.
    "usage",  # `Harness.usage`.
    "audio_replies",  # The client returns the audio of a spoken reply.
    "marked_refusals",  # The client passes on that a reply is the model's own refusal.
    "unstorable_replies",  # The client accepts a reply with a NUL or a lone surrogate.
    "bare_options",  # An unguarded agent can send instructions and a response format.
    "citations",  # The client can read a reply that has citations.
    "hosted_steps",  # The client can read a reply that has a step of a provider's own tool.
    "refused_runs",  # `Harness.refused_runs`.
    OptionalFeature,
]
"""What a scenario can need. A harness has each feature unless it is in `lacks`, or optional."""

SUB_AGENT = "expert"


@dataclass(frozen=True, kw_only=True)
class Middleware:
    """An application's own hooks. The harness installs them as the framework's middleware."""

    before_model: Callable[[], str | None] = lambda: None
    """Runs before each model call. If it returns a text, that is the reply, as from a cache."""
    reply_metadata: Mapping[str, Any] = field(default_factory=dict)
    """Goes into the framework's own metadata of such a reply."""
    after_model: Callable[[], str | None] = lambda: None
    """Runs after each model call. If it returns a text, that text replaces the reply."""
    before_tool: Callable[[dict[str, Any]], str | None] = lambda arguments: None
    """May change a call's arguments in place. If it returns a text, the tool does not run and
    that text is the result."""
    after_tool: Callable[[], str | None] = lambda: None
    """Runs after a tool. If it returns a text, that text replaces the result."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The agent that a scenario needs, described without any framework's types."""

    tools: Sequence[Callable[..., Any]] = ()
    """Plain functions, sync or async, with annotations and a docstring."""
    approval: Collection[str] = ()
    """The names of the tools whose calls wait for a person."""
    direct: Collection[str] = ()
    """The names of the tools whose result is the final reply."""
    sub_agent: bool = False
    """Offer an unguarded agent on the same server as the tool `SUB_AGENT`, which takes one text."""
    output_type: type[BaseModel] | None = None
    max_tokens: int | None = None
    turn_metadata: TurnMetadata | None = None
    from_agent: str | None = None
    """If set, build a native agent with these instructions, and use `from_agent` on it."""
    middleware: Middleware | None = None
    detailed_errors: bool = False
    """Send the text of a tool's exception to the model, in the framework's usual way."""
    media: Collection[str] = ()
    """The names of the tools that return a text and an `Attachment`, as a pair. The harness turns
    the pair into the framework's own result with media."""
    new_event_loops: bool = False
    """Each turn will run in its own `asyncio.run`. Let the framework make its own HTTP client."""
    artifacts: Collection[str] = ()
    """The names of the tools that return a text and a dict, as a pair. The harness makes the dict
    the result's artifact: data that the framework stores, and does not send to the model."""
    mcp_tools: Any = None
    """If set, what `Harness.mcp_tools` has yielded. Offer these tools too."""
    output_method: Any = None
    """If set, one of `Harness.output_methods`, with which to ask for `output_type`."""
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    """If not empty, one of `Harness.history_settings`."""
    hosted_tool: bool = False
    """Declare the provider's own tool, if the client reads the steps only of a declared one."""
    thinking_budget: bool = False
    """Use a Claude model before 4.7, with a thinking budget of 1,024 tokens."""


@dataclass(frozen=True)
class Mode:
    """A way of running an agent. `Harness.chat` makes the chat that runs in it."""

    name: str
    _: KW_ONLY
    streamed: bool = False
    """Whether to drive the chat with `stream`, and expect text while the model still writes."""
    sync: bool = False
    """Whether the native call blocks, so that it cannot be cancelled."""
    reaches_mcp: bool = False
    """For a sync mode: whether `Harness.mcp_tools` yields tools that need no event loop."""
    lacks: Mapping[Feature, str] = field(default_factory=dict)
    """What the framework cannot do when run in this way, each with the reason."""


ASYNC = Mode("async")
STREAMED = Mode("streamed", streamed=True)
SYNC = Mode("sync", sync=True)
SYNC_STREAMED = Mode("sync_streamed", streamed=True, sync=True)


class Harness(ABC):
    """One connector on one provider client and one kind of store.

    An instance serves many scenarios on one event loop. So make the HTTP client once, with its
    retries off, and close it in `aclose`.

    Args:
        url: The URL of the model server, without a path.
    """

    name: ClassVar[str]
    """The heading of this harness's column in the matrix."""
    modes: ClassVar[Sequence[Mode]] = (ASYNC, STREAMED)
    lacks: ClassVar[Mapping[Feature, str]] = {}
    """What the framework does not have, each with the reason. Their scenarios are left out."""
    offers: ClassVar[Collection[OptionalFeature]] = ()
    """The optional features that this harness implements. The others' scenarios are left out."""
    protocol: ClassVar[ProtocolName | None] = None
    """The wire protocol of the client. Name it to get the scenarios of providers' replies:
    refusals, stop reasons, signed reasoning, citations, audio."""
    has_chat_extensions: ClassVar[bool] = False
    """Whether the client passes on what compatible servers add to chat completions: the steps of
    hosted tools, and the options under which the server keeps a conversation."""
    output_methods: ClassVar[Sequence[Any]] = ()
    """Each way in which the framework can ask this provider for typed output, if it has several."""
    history_settings: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """Each of the framework's own settings under which the provider keeps the conversation."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.openai_url = f"{url}/v1"

    @property
    def caller_runs_tools(self) -> bool:
        """Whether a run hands its tool calls over to the caller, and ends."""
        return "runs_tools" in self.lacks

    @abstractmethod
    def connector(self, needs: Needs) -> Connector[Any]:
        """A connector on the framework's real client. Any store that it holds is new and empty."""

    @abstractmethod
    def unguarded(self, needs: Needs) -> Any:
        """The agent that the framework makes of `needs` without chatomon. `chat` must take it."""

    def chat(
        self,
        connector: Connector[Any],
        agent: Any,
        mode: Mode,
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
    ) -> Chat:
        """A chat that runs the agent in this mode, and shows `on_event` all that the run gives.

        The connector's own chat serves `ASYNC` and `STREAMED`. For another mode, subclass it and
        override `run`. A sync one can return `off_loop(...)`.
        """
        return connector.chat(agent, conversation_id, history)

    async def reopen(self, chat: Chat, connector: Connector[Any], agent: Any, mode: Mode) -> Chat:
        """The conversation of `chat` as another worker finds it, with a new agent of its own.

        This carries over only the messages. With tools, override it to load the real store.
        """
        return self.chat(connector, agent, mode, chat.conversation_id, await chat.history())

    @abstractmethod
    async def stored(self, chat: Chat) -> str | bytes:
        """All that the store holds of the conversation, raw: every snapshot, write and field."""

    def usage(self, chat: Chat, events: Sequence[object]) -> Usage | int:
        """The tokens of the last run by the framework's own count. `events` are that run's.

        Return a plain total only if the framework does not count input and output apart.
        """
        raise NotImplementedError

    async def replay(
        self,
        agent: Any,
        mode: Mode,
        history: Sequence[Message],
        message: str,
        conversation_id: str | None,
    ) -> tuple[str, object]:
        """Run a turn as for a browser, which passes the history in itself, with nothing stored.

        `conversation_id` is None only for a harness that offers `imported_history`.

        Returns:
            The reply, and the native history object that was passed in.
        """
        raise NotImplementedError

    async def import_history(
        self,
        chat: Chat,
        mode: Mode,
        history: Sequence[Message],
        message: str,
        metadata: Mapping[str, Any],
    ) -> None:
        """Run the first turn of `chat` with history from the caller, and store the conversation.

        Store whatever the framework stores or returns for storing, and pass the run's events and
        result to `chat.observe`. Put `metadata` in the framework's own metadata of each message
        of the history.
        """
        raise NotImplementedError

    async def pass_tool_result(
        self, chat: Chat, mode: Mode, call: ToolCall, result: str, later: Sequence[Message]
    ) -> None:
        """Like `import_history`, with a tool's result that the caller passes in.

        The messages are: the user's "Where is it?", the assistant's call, its result, and `later`.
        """
        raise NotImplementedError

    def mcp_tools(self, command: str, args: list[str]) -> AbstractAsyncContextManager[Any]:
        """Start this MCP server over stdio, and yield its tools in the framework's own form.

        The suite enters this once for all scenarios, and passes the tools in `Needs.mcp_tools`.
        """
        raise NotImplementedError

    def shown_metadata(self, mode: Mode, events: Sequence[object]) -> Iterable[Mapping[str, Any]]:
        """The framework's own metadata of each reply, or piece of a reply, in a run's events.

        In a streamed mode, read only what a front end gets from the stream.
        """
        raise NotImplementedError

    async def stored_metadata(self, chat: Chat) -> Sequence[Mapping[str, Any]]:
        """The framework's own metadata of each stored assistant message, oldest first."""
        raise NotImplementedError

    def assign_user(self, chat: Chat, user_id: str) -> None:
        """Make a chat that has not run yet the chat of this user."""
        raise NotImplementedError

    def instrumented(self) -> AbstractContextManager[object]:
        """Turn on the framework's tracing, with its default settings, around one scenario.

        The suite sets the global OpenTelemetry tracer provider, and searches all spans.
        """
        return nullcontext()

    def refused_runs(self, agent: Any, message: str) -> Sequence[Callable[[], Awaitable[object]]]:
        """One attempt to send the message in each way of running that the connector refuses."""
        raise NotImplementedError

    def refused_runs_in(
        self, chat: Chat, message: str
    ) -> Sequence[Callable[[], Awaitable[object]]] | None:
        """Like `refused_runs`, and used in its place, but on the conversation of `chat`.

        Prefer this one if the framework has a store: the suite then searches that store too.
        """
        return None

    @cached_property
    def shared_mcp(self) -> SharedMCP:
        """For the suite: the one connection that `mcp_tools` makes."""
        return SharedMCP(self.mcp_tools)

    async def aclose(self) -> None:  # noqa: B027
        """Release the clients and stores."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shared_mcp.aclose()
        await self.aclose()


async def off_loop(
    steps: Generator[T, None, None], thread: Executor | None = None
) -> AsyncGenerator[T, None]:
    """Step a sync run as a sync caller would: on one thread with no loop, in one context."""
    loop, context, end = asyncio.get_running_loop(), contextvars.copy_context(), object()
    with nullcontext(thread) if thread else ThreadPoolExecutor(1) as executor:

        def step(function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
            return loop.run_in_executor(executor, context.run, function, *args)

        try:
            while (piece := await step(next, steps, end)) is not end:
                yield piece
        finally:
            await step(steps.close)
