from pydantic_ai.models.test import TestModel

from chatomon import Atom
from chatomon.connectors.pydantic_ai import PydanticAIConnector


async def test_a_pydantic_ai_chat_goes_on_before_a_stream_that_was_left_is_closed():
    connector = PydanticAIConnector(TestModel(custom_output_text="It arrives today."))
    chat = Atom(name="bot", connector=connector).chat()
    left = chat.stream("First")
    await anext(left)
    await chat.send("Second")
    await left.aclose()
    assert [m.content for m in await chat.history() if m.role == "user"] == ["First", "Second"]
