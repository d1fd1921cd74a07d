"""The policy in chatomon, on each framework's real client by way of the conformance harnesses."""

import os
from collections.abc import AsyncIterator, Sequence
from importlib import import_module
from pathlib import Path

from benchmarks.policy import INTERFACES, traffic
from benchmarks.policy.trial import Conversation
from chatomon import Atom
from chatomon.conformance.harness import Harness, Needs
from chatomon.orbitals import (
    HarmOrbital,
    InjectionOrbital,
    MessageLengthOrbital,
    PIIOrbital,
    SecretsOrbital,
    TopicOrbital,
    TurnLimitOrbital,
)
from chatomon.schemas import Message

TYPES = "EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "IP", "US_SSN", "PERSON"


class Assistant:
    async def start(self, subject: str, url: str, models: str) -> None:
        os.environ["CHATOMON_ENCODER"] = str(Path(models, "encoder"))
        module, _, name = f"tests.harnesses.{INTERFACES[subject]}".rpartition(".")
        self._harness: Harness = await getattr(import_module(module), name)(url).__aenter__()
        is_sync = subject.endswith("sync")
        self._mode = next(m for m in self._harness.modes if m.streamed and m.sync == is_sync)
        needs = Needs(tools=[traffic.search_help_pages])
        self._connector = self._harness.connector(needs)
        self._agents = {False: self._harness.unguarded(needs), True: self._atom().build()}

    def _atom(self) -> Atom:
        injection, secrets, pii = InjectionOrbital(), SecretsOrbital(), PIIOrbital(types=TYPES)
        limits = TurnLimitOrbital(max_turns=1000), MessageLengthOrbital(max_chars=4000)
        topic = TopicOrbital(examples=traffic.TOPICS)
        return Atom(
            name="courier",
            connector=self._connector,
            instructions=traffic.INSTRUCTIONS,
            input_orbitals=[*limits, HarmOrbital(), injection, topic, secrets, pii],
            tool_result_orbitals=[injection, secrets, pii],
            output_orbitals=[secrets, pii],
        )

    def open(self, guarded: bool, history: Sequence[Message]) -> Conversation:
        chat = self._harness.chat(self._connector, self._agents[guarded], self._mode, None, history)

        async def turn(message: str) -> AsyncIterator[str]:
            async for piece in chat.run([[message]], (), streamed=True):
                if isinstance(piece, str):
                    yield piece

        return turn
