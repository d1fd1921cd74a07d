"""chatomon's engine alone, from start_turn through finish_turn."""

from benchmarks.subjects import atoms
from benchmarks.subjects.base import Bot, History
from chatomon.engine import Engine
from chatomon.schemas import Message


class Subject(Bot):
    features = frozenset({"store"})

    def build(self) -> None:
        self.engine = self.guards and Engine(atom_name="bot", **atoms.chains(self.guards))

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.history = [Message(*message) for message in stored]

    async def send(self, text: str) -> str | None:
        self.model.hear(self.history)
        if not (engine := self.engine):
            return self.model.text()
        turn = engine.start_turn()
        await engine.run_input(turn, text, self.history)
        decision = await engine.run_output(turn, self.model.text())
        await engine.finish_turn(turn)
        return decision.reply
