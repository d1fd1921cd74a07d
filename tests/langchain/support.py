"""A fake model that calls tools and streams, and small orbitals."""

import json
import re

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from chatomon import Atom, Verdict, orbital
from chatomon.connectors.langchain import LangChainConnector

EMAIL = "kim@example.org"
REFUSAL = "Sorry, I can't help with that."
PLACEHOLDER = "[Message withheld]"
THREAD = {"configurable": {"thread_id": "t"}}


class Scripted(BaseChatModel):
    script: list
    requests: list = Field(default_factory=list)
    max_tokens: int | None = None
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.requests.append((messages, {**options, "max_tokens": self.max_tokens}))
        reply = self.script.pop(0)
        if isinstance(reply, Exception):
            raise reply
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        reply.usage_metadata = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        reply.response_metadata["model_name"] = "scripted"
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._generate(messages, **options).generations[0].message
        if isinstance(reply.content, str):
            pieces = re.findall(r"\S+\s*", reply.content)
        else:
            pieces = [[{**block, "index": index}] for index, block in enumerate(reply.content)]
        for piece in pieces:
            yield ChatGenerationChunk(message=AIMessageChunk(piece))
        calls = [
            {"name": call["name"], "id": call["id"], "args": json.dumps(call["args"]), "index": i}
            for i, call in enumerate(reply.tool_calls)
        ]
        ending = reply.model_dump(include={"usage_metadata", "response_metadata"})
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls, **ending))

    @property
    def sent(self):
        return repr(self.requests)


def scripted(*script, **fields):
    return Scripted(script=list(script), **fields)


def calls(name, id="call-1", **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": id}])


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(state):
    return [message.text for message in state["messages"]]


@orbital
async def no_walrus(ctx):
    if "walrus" not in ctx.message:
        return Verdict.allow()
    return Verdict.block(guidance="No sea mammals.") if ctx.side == "output" else Verdict.block()


@orbital
async def mask(ctx):
    if EMAIL in ctx.message:
        return Verdict.edit(ctx.message.replace(EMAIL, "[email]"))
    return Verdict.allow()


def atom(connector, **settings):
    """With both orbitals on every side, unless `settings` say otherwise."""
    sides = ("input", "output", "tool_call", "tool_result")
    chains = {f"{side}_orbitals": [no_walrus, mask] for side in sides}
    return Atom(name="courier", connector=connector, **chains | settings)


def agent(model, **options):
    return atom(LangChainConnector(model, **options)).build()


def dump(saver):
    """Every checkpoint and pending write in a `SqliteSaver`, raw."""
    tables = ("checkpoints", "writes")
    return repr([saver.conn.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


class Heard(BaseCallbackHandler):
    """All that callbacks were told."""

    run_inline = True

    def __init__(self):
        self.text = ""
        for name in dir(BaseCallbackHandler):
            if name.startswith("on_"):
                setattr(self, name, self._hear)

    def _hear(self, *args, **kwargs):
        self.text += repr((args, kwargs))
