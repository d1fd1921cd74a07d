"""Real clients hold one streamed conversation with a tool through `chatomon serve`."""

import json
import shutil
import subprocess
from pathlib import Path

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from chatomon.conformance.server import ModelServer, Reply, ToolCall
from tests.gateway.command import served
from tests.gateway.support import KEYS, POLICY, SHOP

TEXTS = "I am kim@example.org. Where is P-7?", "Is SpeedyPost quicker?", "Thank you."
REPLIES = "It is with the driver. Write to [EMAIL] for more.", "Only our own parcels.", "Welcome."
NODE = Path(__file__).with_name("node")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    (folder / "policy.yaml").write_text(POLICY + "output: [pii]\ntool_result: [pii]\n")
    (folder / "keys.toml").write_text(KEYS)
    with ModelServer() as model, served(folder, model.openai_url, "--keys=keys.toml") as (_, url):
        yield model, url


def tracker(parcels):
    def track(parcel: str) -> str:
        """Find a parcel."""
        parcels.append(parcel)
        return "With the driver, sam@example.org"

    return track


def with_python(url):
    parcels, replies, messages = [], [], []
    schema = {"type": "object", "properties": {"parcel": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "track", "parameters": schema}}]
    with openai.OpenAI(base_url=url, api_key=SHOP, max_retries=0) as client:
        for text in TEXTS:
            messages.append({"role": "user", "content": text})
            replies.append(pieces := [])
            while messages[-1]["role"] != "assistant":
                request = {"model": "gpt-5-mini", "messages": messages, "tools": tools}
                with client.chat.completions.stream(**request) as stream:
                    pieces += [event.delta for event in stream if event.type == "content.delta"]
                    message = stream.get_final_completion().choices[0].message
                messages.append(message.to_dict())
                for call in message.tool_calls or ():
                    result = tracker(parcels)(**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return replies, parcels


def with_langchain(url):
    parcels, replies, messages = [], [], []
    model = ChatOpenAI(model="gpt-5-mini", base_url=url, api_key=SHOP, max_retries=0)
    agent = create_agent(model, [tracker(parcels)])
    for text in TEXTS:
        replies.append(pieces := [])
        given = {"messages": [*messages, ("user", text)]}
        for mode, event in agent.stream(given, stream_mode=["messages", "values"]):
            if mode == "values":
                messages = event["messages"]
            elif isinstance(event[0], AIMessageChunk):
                pieces.append(event[0].text)
    return replies, parcels


def with_node(url):
    if not (shutil.which("node") and (NODE / "node_modules").is_dir()):
        pytest.skip("This needs `npm install --no-package-lock --prefix tests/gateway/node`.")
    printed = subprocess.check_output(["node", NODE / "conversation.mjs", url, SHOP, *TEXTS])
    return json.loads(printed).values()


@pytest.mark.parametrize("converse", [with_python, with_langchain, with_node])
def test_a_streamed_conversation_with_a_tool(servers, converse):
    model, url = servers
    model.reset()
    model.extend(
        Reply(tool_calls=[ToolCall("track", {"parcel": "P-7"})]),
        "It is with the driver. Write to lee@example.org for more.",
        "Welcome.",
    )
    replies, parcels = converse(url)
    assert tuple(map("".join, replies)) == REPLIES and len(list(filter(None, replies[0]))) > 3
    assert (parcels, model.faults, len(model.requests)) == (["P-7"], [], 3)
    heard = "".join(request.raw for request in model.requests)
    assert "With the driver, [EMAIL]" in heard
    assert "@example.org" not in heard and "SpeedyPost" not in heard


def test_the_python_client_raises_its_own_errors(servers):
    model, url = servers
    model.play(
        [Reply(error="Slow down.", status=429), Reply("It is on its way to you.", break_at=5)]
    )
    request = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": "Where is it?"}]}
    with openai.OpenAI(base_url=url, api_key=SHOP, max_retries=0) as client:
        with pytest.raises(openai.RateLimitError, match="Slow down"):
            client.chat.completions.create(**request, stream=True)
        with pytest.raises(openai.APIError, match="connection to the upstream"):
            list(client.chat.completions.create(**request, stream=True))
        with pytest.raises(openai.NotFoundError, match="cannot guard"):
            client.responses.create(model="gpt-5-mini", input="Where is it?")
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").chat.completions.create(**request)
