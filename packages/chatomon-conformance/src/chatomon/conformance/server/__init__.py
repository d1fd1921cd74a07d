"""A scripted model on loopback that speaks OpenAI chat completions, Responses and Gemini.

Point a real client at it, say what the model replies, and read what the client really sent:

    script = [Reply(tool_calls=[ToolCall("track", {"parcel": "P1"})]), "It arrives today."]
    with ModelServer(script) as server:
        agent = my_agent(base_url=server.openai_url, api_key="fake")  # Gemini: server.url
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

from chatomon.conformance.server.reply import Reply
from chatomon.conformance.server.request import Attachment, Message, Request, ToolCall, ToolResult
from chatomon.conformance.server.server import ModelServer, Script

__all__ = [
    "Attachment",
    "Message",
    "ModelServer",
    "Reply",
    "Request",
    "Script",
    "ToolCall",
    "ToolResult",
]
