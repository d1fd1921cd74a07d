"""chatomon in PydanticAI."""

from benchmarks.subjects import atoms
from benchmarks.subjects.base import History
from benchmarks.subjects.pydantic_bot import PydanticBot
from chatomon.connectors.pydantic_ai import PydanticAIConnector


class Subject(PydanticBot):
    features = frozenset({"store", "passed", "tools", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def build(self) -> None:
        options = {"tools": self.model.tools()}
        if not self.guards:
            self.default = self.trusting = self.native_agent(**options)
            return
        connector = PydanticAIConnector(self.native_model(), **options)
        self.default = atoms.build(self.guards, connector)
        self.trusting = atoms.build(self.guards, connector, check_history=False)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        await super().begin(stored, passed)
        self.agent = self.trusting if stored else self.default
