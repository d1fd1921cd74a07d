"""The neutral chat on a function agent."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.function.agent import FunctionAgent, Session
from chatomon.schemas import Message


class FunctionChat(Chat):
    def __init__(
        self, agent: FunctionAgent, conversation_id: str | None, history: Sequence[Message]
    ) -> None:
        super().__init__(conversation_id)
        self.agent = agent
        self.session = Session(list(history), self.conversation_id)

    async def history(self) -> list[Message]:
        return list(self.session.messages)

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        new = [_message(parts) for parts in messages]
        if streamed:
            async with aclosing(self.agent.stream(new, session=self.session)) as texts:
                async for text in texts:
                    self.observe(text)
                    yield text
        else:
            self.observe(await self.agent.run(new, session=self.session))
        yield Finished(self.session.messages[-1].content)


def _message(parts: Parts) -> Message:
    text = "\n".join(part for part in parts if isinstance(part, str))
    return Message("user", text, tuple(p.media_type for p in parts if not isinstance(p, str)))
