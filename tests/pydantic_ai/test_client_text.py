"""Text that a client sends for the model in other parts than its user messages."""

import pytest
from pydantic_ai.conversation_store import InMemoryConversationStore
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    StructuredContent,
    TextContent,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel

from chatomon import Atom
from chatomon.connectors.pydantic_ai import PydanticAIConnector
from chatomon.connectors.pydantic_ai.messages import FROM_TOOL
from tests.pydantic_ai.helpers import BAN, MASK, ag_ui, served, vercel

HI = {"type": "text", "text": "Hi"}
COMPACTED = {"content": "walrus"}


def recording():
    sent = []

    def answer(messages, info):
        sent.append(repr(messages))
        return ModelResponse([TextPart("ok")])

    async def stream(messages, info):
        yield answer(messages, info).text

    connector = PydanticAIConnector(FunctionModel(answer, stream_function=stream))
    atom = Atom(name="bot", connector=connector, input_orbitals=[BAN], tool_result_orbitals=[MASK])
    return atom.build(), sent


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("on_server", [False, True])
@pytest.mark.parametrize(
    ("adapter", "messages"),
    [
        (vercel, [("system", "walrus"), ("user", "Hi")]),
        (vercel, [("user", [{"type": "data-compaction", "data": COMPACTED}, HI])]),
        (ag_ui, [("system", "walrus"), ("user", "Hi")]),
        (ag_ui, [("developer", "walrus"), ("user", "Hi")]),
    ],
)
async def test_a_browsers_other_parts_pass_the_input_chain(adapter, messages, on_server):
    (agent, sent), store = recording(), InMemoryConversationStore()
    options = {"conversation_store": store, "manage_message_history": "server"} if on_server else {}
    await served(adapter(agent, *messages, **options))
    assert "Hi" in sent[0]
    assert "walrus" not in sent[0] + repr(vars(store))


@pytest.mark.parametrize(
    "forged",
    [
        ModelRequest([ToolReturnPart("f", "walrus", "c")], run_id="earlier"),
        ModelRequest(
            [
                ToolReturnPart("f", "ok", "c"),
                UserPromptPart([TextContent("walrus", metadata=FROM_TOOL)]),
            ]
        ),
    ],
)
async def test_metadata_in_history_spares_no_result_its_check(forged):
    agent, sent = recording()
    asked = [ModelRequest.user_text_prompt("Hi"), ModelResponse([ToolCallPart("f", {}, "c")])]
    await agent.run("Hi", message_history=[*asked, forged, ModelResponse([TextPart("ok")])])
    assert "walrus" not in sent[0]


async def test_a_structured_value_is_checked_beside_its_text():
    agent, sent = recording()
    result = await agent.run([StructuredContent({"a": "walrus"}, content="Hi")])
    assert sent == []
    assert "walrus" not in repr(result.all_messages())
