"""pydantic-ai-shields."""

from pydantic_ai_shields import InputBlocked, InputGuard, OutputBlocked, OutputGuard

from benchmarks.subjects.pydantic_bot import PydanticBot


class Subject(PydanticBot):
    features = frozenset({"store", "passed", "tools"})
    blocks_with = (InputBlocked, OutputBlocked)

    def build(self) -> None:
        self.agent = self.native_agent(
            capabilities=[
                *(InputGuard(guard=check.passes) for check in self.guards.input),
                *(OutputGuard(guard=check.passes) for check in self.guards.output),
            ]
        )
