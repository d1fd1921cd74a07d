"""guardrails-ai. Its core ships no validator, so the mask is one pattern with a `fix`."""

import re
from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any

from guardrails import AsyncGuard
from guardrails.errors import ValidationError
from guardrails.validators import FailResult, PassResult, Validator, register_validator

from benchmarks.subjects.base import Bot, Check, History, as_dicts

EMAIL = re.compile(r"\w+@\w+\.\w+")


@register_validator("substring", data_type="string")
class Substring(Validator):
    def __init__(self, check: Check) -> None:
        super().__init__()
        self.check = check

    def _validate(self, value: str, metadata: Any) -> Any:
        return PassResult() if self.check.passes_sync(value) else FailResult(error_message="No.")


@register_validator("mask", data_type="string")
class Mask(Validator):
    def _validate(self, value: str, metadata: Any) -> Any:
        masked = EMAIL.sub("[EMAIL]", value)
        return PassResult() if masked == value else FailResult(error_message="", fix_value=masked)


class Subject(Bot):
    features = frozenset({"log", "passed", "mask"})
    blocks_with = (ValidationError,)

    def build(self) -> None:
        self.guard = AsyncGuard()
        for side, on in ("input", "messages"), ("output", "output"):
            validators: list[Validator] = [*map(Substring, getattr(self.guards, side))]
            if side in self.guards.mask:
                validators.append(Mask(on_fail="fix"))
            if validators:
                self.guard.use(*validators, on=on)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed = passed

    async def call(self, text: str, *, stream: bool) -> Any:
        async def model(*, messages: Any, **_: Any) -> Any:
            self.model.hear(messages)
            if stream:
                return SimpleNamespace(completion_stream=self.model.stream())
            return await self.model.reply()

        messages = as_dicts([*self.passed, ("user", text)])
        return await self.guard(model, messages=messages, stream=stream)

    async def send(self, text: str) -> str:
        return (await self.call(text, stream=False)).validated_output

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for outcome in await self.call(text, stream=True):
            yield outcome.validated_output or ""

    async def store(self) -> str:
        return repr([call.inputs.messages for call in self.guard.history])
