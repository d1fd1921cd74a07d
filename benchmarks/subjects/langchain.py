"""chatomon in LangChain."""

from typing import Any

from langchain.agents import create_agent

from benchmarks.subjects import atoms
from benchmarks.subjects.base import INSTRUCTIONS
from benchmarks.subjects.langchain_bot import LangChainBot
from chatomon.connectors.langchain import LangChainConnector


class Subject(LangChainBot):
    features = frozenset({"store", "passed", "tools", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def graph(self, **options: Any) -> Any:
        if self.guards:
            return atoms.build(self.guards, LangChainConnector(self.native_model, **options))
        return create_agent(self.native_model, system_prompt=INSTRUCTIONS, **options)
