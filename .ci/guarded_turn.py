"""Uses one installed package, named in the argument, with no provider's client."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

from chatomon import Atom
from chatomon.orbitals import PIIOrbital

REPLY = "Write to help@example.org."


def core():
    from chatomon.connectors.function import FunctionConnector

    return FunctionConnector(lambda prompt: REPLY)


def pydantic_ai():
    from pydantic_ai.models.test import TestModel

    from chatomon.connectors.pydantic_ai import PydanticAIConnector

    return PydanticAIConnector(TestModel(custom_output_text=REPLY))


def langchain():
    from langchain_core.language_models import FakeListChatModel

    from chatomon.connectors.langchain import LangChainConnector

    return LangChainConnector(FakeListChatModel(responses=[REPLY]))


def maf():
    import agent_framework as af

    from chatomon.connectors.maf import MAFConnector

    class Client(af.FunctionInvocationLayer, af.ChatMiddlewareLayer, af.BaseChatClient):
        async def _inner_get_response(self, **request):
            return af.ChatResponse(messages=[af.Message("assistant", [REPLY])])

    return MAFConnector(Client())


def adk():
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai.types import ModelContent

    from chatomon.connectors.adk import ADKConnector

    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(content=ModelContent(REPLY))

    return ADKConnector(Model(model="fake"))


def openai():
    import httpx2
    from openai import OpenAI

    from chatomon.connectors.openai import OpenAIConnector

    completion = {"choices": [{"message": {"role": "assistant", "content": REPLY}}]}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=completion))
    client = OpenAI(api_key="fake", http_client=httpx2.Client(transport=transport))
    return OpenAIConnector(client, model="fake")


def conformance():
    from chatomon.conformance.server import ModelServer

    with ModelServer([]) as server:
        assert server.url.startswith("http://127.0.0.1:")
    return core()


def studio():
    command = [Path(sys.executable).with_name("chatomon"), "studio", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            words = (word for line in server.stdout for word in line.split())
            with urlopen(next(word for word in words if word.startswith("http://"))) as page:
                assert b"<script" in page.read()
        finally:
            server.terminate()
    return core()


async def guarded_turn(connector):
    pii = PIIOrbital()
    chat = Atom(name="bot", connector=connector, input_orbitals=[pii], output_orbitals=[pii]).chat()
    await chat.send("I'm kim@example.org.")
    stored = [message.content for message in await chat.history()]
    assert stored == ["I'm [EMAIL].", "Write to [EMAIL]."], stored


os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
asyncio.run(guarded_turn(globals()[sys.argv[1].replace("-", "_")]()))
