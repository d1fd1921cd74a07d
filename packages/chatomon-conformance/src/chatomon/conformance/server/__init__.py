"""A scripted model on loopback.

It speaks OpenAI's chat completions and Responses, Anthropic's Messages, Bedrock's Converse,
Gemini and Ollama.

Point a real client at it, say what the model replies, and read what the client really sent:

    script = [Reply(tool_calls=[ToolCall("track", {"parcel": "P1"})]), "It arrives today."]
    with ModelServer(script) as server:
        agent = my_agent(base_url=server.openai_url, api_key="fake")  # Others: server.url
        agent.run("Where is P1?")

    assert server.requests[0].tools == ("track",)
    assert server.requests[1].messages[-1].role == "tool"
    assert not server.faults

Conversations that run at once need a function for a script:

    ModelServer(lambda request: f"You said: {request.messages[-1].text}")

A gate proves, without timing, that text reaches the user while the model is still writing:

    gate = threading.Event()
    server.extend(Reply("One two three.", gate=gate))  # holds back the last chunk
    for text in agent.stream("Count."):
        gate.set()
    assert server.requests[-1].gate_opened
"""

from chatomon.conformance.server.comparing import Prefix
from chatomon.conformance.server.reply import Citation, HostedStep, Reply, Stop
from chatomon.conformance.server.request import Attachment, Message, Request, ToolCall, ToolResult
from chatomon.conformance.server.server import ModelServer, Script, unsupported

__all__ = [
    "Attachment",
    "Citation",
    "HostedStep",
    "Message",
    "ModelServer",
    "Prefix",
    "Reply",
    "Request",
    "Script",
    "Stop",
    "ToolCall",
    "ToolResult",
    "unsupported",
]
