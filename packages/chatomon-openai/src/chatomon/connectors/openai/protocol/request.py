"""The body of a request, validated. Fields that the guard does not read are sent as they are."""

from itertools import takewhile
from typing import Literal

from chatomon.connectors.openai.protocol.calls import INPUT_KEYS
from chatomon.connectors.openai.protocol.fields import (
    InvalidRequest,
    Json,
    fields_of,
    optional,
    required,
)
from chatomon.connectors.openai.protocol.messages import ReadMessage, read_messages
from chatomon.engine import Instruction, ToolOutput
from chatomon.schemas import ToolCall

_LONGEST_ID = 1_000
_OPTIONS = frozenset({"conversation_id", "check"})
_KEYS = frozenset(
    {"messages", "stream", "n", "prediction", "response_format"}
    | {"tools", "tool_choice", "functions", "function_call"}
)


class CompletionRequest:
    """What the guard reads of a request.

    Raises:
        InvalidRequest: if the body is malformed, or asks for something that cannot be guarded.
    """

    def __init__(self, native: object) -> None:
        self.body = body = dict(fields_of(native, _KEYS, "the request's body"))
        """Without the field `chatomon`, which is for the guard."""
        options = optional(body.pop("chatomon", None), dict, "chatomon")
        if options.keys() - _OPTIONS:
            raise InvalidRequest("The keys of chatomon are conversation_id and check.", "chatomon")
        self.conversation_id = _conversation_id(options)
        _refuse_what_cannot_be_guarded(body)
        self.model = optional(body.get("model"), str, "model")
        self.streamed = optional(body.get("stream"), bool, "stream")
        self.stream_options: Json = optional(body.get("stream_options"), dict, "stream_options")
        limit = (
            "max_tokens" if body.get("max_completion_tokens") is None else "max_completion_tokens"
        )
        self.max_tokens = max(optional(body.get(limit), int, limit), 0) or None

        given = required(body.get("messages"), list, "messages")
        if not given:
            raise InvalidRequest("messages must hold at least one message.", "messages")
        messages = read_messages(given)
        self.system = list(takewhile(lambda m: isinstance(m.items[0], Instruction), messages))
        """The system and developer messages at the head of the request."""
        self.messages = messages[len(self.system) :]
        """All the others."""
        self.check = _check(options, messages[-1])
        """The step of the caller's that is to be checked, in place of a model call."""

        self.tool_schemas: dict[str, object] = {}
        """The schema of each tool that the caller runs, by name."""
        self.hosted_tools = [] if body.get("web_search_options") is None else ["web_search"]
        """The tools that the provider may run. Its answer does not say whether it did."""
        for number, tool in enumerate(optional(body.get("tools"), list, "tools")):
            self._add_tool(tool, f"tools[{number}]")
        response_format = optional(body.get("response_format"), dict, "response_format")
        self.is_typed = response_format.get("type") in ("json_schema", "json_object")
        described = optional(
            response_format.get("json_schema"), dict, "response_format.json_schema"
        )
        self.output_schema: object = described.get("schema")

    def _add_tool(self, native: object, path: str) -> None:
        tool = required(native, dict, path)
        kind = optional(tool.get("type"), str, f"{path}.type") or "function"
        if kind not in INPUT_KEYS:
            self.hosted_tools.append(kind)
            return
        described = required(tool.get(kind), dict, f"{path}.{kind}")
        name = required(described.get("name"), str, f"{path}.{kind}.name")
        self.tool_schemas[name] = described.get("parameters")

    def instructions(self, added: str | None) -> str | None:
        """All the system text, with the atom's after the caller's."""
        texts = [
            item.text for m in self.system for item in m.items if isinstance(item, Instruction)
        ]
        return "\n\n".join(filter(None, (*texts, added))) or None

    def system_messages(self, added: str | None) -> list[Json]:
        """The atom's instructions join the last system message, since some models take only one."""
        messages = [message.json for message in self.system]
        if not added:
            return messages
        if not messages:
            return [{"role": "system", "content": added}]
        content = messages[-1]["content"]
        more = f"\n\n{added}" if isinstance(content, str) else [{"type": "text", "text": added}]
        return [*messages[:-1], {**messages[-1], "content": content + more}]


def _check(options: Json, last: ReadMessage) -> Literal["calls", "result_as_reply"] | None:
    match options.get("check"), last.items[-1]:
        case None, _:
            return None
        case "calls", ToolCall():
            return "calls"
        case "result_as_reply", ToolOutput():
            return "result_as_reply"
    raise InvalidRequest(
        "chatomon.check must be 'calls' if the last message is the assistant's with tool_calls, "
        "or 'result_as_reply' if the last message is a tool's.",
        "chatomon.check",
    )


def _conversation_id(options: Json) -> str | None:
    path = "chatomon.conversation_id"
    conversation_id = optional(options.get("conversation_id"), str, path)
    if len(conversation_id) > _LONGEST_ID:  # Vaults and reports keep the id.
        raise InvalidRequest(f"{path} must have at most {_LONGEST_ID:,} characters.", path)
    return conversation_id or None


def _refuse_what_cannot_be_guarded(body: Json) -> None:
    if optional(body.get("n"), int, "n") > 1:
        raise InvalidRequest(
            "n above 1 cannot be guarded: a run has one reply and one outcome. "
            "Make a request for each reply.",
            "n",
        )
    for name in "functions", "function_call":
        if body.get(name):
            raise InvalidRequest(
                f"The deprecated field {name} cannot be guarded. Use tools and tool_choice.", name
            )
