"""chatomon round a function. The bare agent is that function, given the messages."""

from collections.abc import AsyncIterator

from benchmarks.subjects import atoms
from benchmarks.subjects.base import Bot, History
from chatomon.connectors.function import FunctionConnector, Prompt, Session
from chatomon.schemas import Message


class Subject(Bot):
    features = frozenset({"store", "passed", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def build(self) -> None:
        if self.guards:
            self.agent = atoms.build(self.guards, FunctionConnector(self.answer))

    async def answer(self, prompt: Prompt) -> str | AsyncIterator[str]:
        self.model.hear(prompt, lambda heard: repr(heard.as_dicts()))
        return self.model.stream() if prompt.streamed else await self.model.reply()

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.session = Session([Message(*message) for message in (*stored, *passed)])
        self.options = {"history": self.session.messages} if passed else {"session": self.session}

    def prompt(self, text: str) -> Prompt:
        self.session.messages.append(Message("user", text))
        return Prompt(self.session.messages)

    async def send(self, text: str) -> object:
        if not self.guards:
            return await self.answer(self.prompt(text))
        return (await self.agent.run(text, **self.options)).text

    def stream(self, text: str) -> AsyncIterator[str]:
        return self.agent.stream(text, **self.options) if self.guards else self.model.stream()

    async def store(self) -> str:
        return repr(self.session)
