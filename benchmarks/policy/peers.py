"""The nearest equal of the policy: pydantic-ai-harness around the peers' detectors.

Presidio masks personal data, stackone-defender finds injections and toxic-bert finds harm. No peer
has a local topic check, so the model is asked, as NeMo Guardrails and openai-guardrails do.
The detectors are plain functions, and run on threads so that turns can share the cores.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from presidio_analyzer import AnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from pydantic_ai import Agent, RunContext
from pydantic_ai import messages as native
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness import GuardrailResult, InputGuardrail, StreamGuardrail, ToolGuardrail
from pydantic_ai_harness.guardrails.detectors import redact_secrets
from stackone_defender import create_prompt_defense
from tokenizers import Tokenizer

from benchmarks.policy import traffic
from benchmarks.policy.trial import Conversation
from benchmarks.subjects.pydantic_bot import as_native, text_in
from chatomon.schemas import Message

ENTITIES = [
    "EMAIL_ADDRESS",
    "PHONE_NUMBER",
    "CREDIT_CARD",
    "IBAN_CODE",
    "IP_ADDRESS",
    "US_SSN",
    "PERSON",
]


class Detectors:
    def __init__(self, models: Path) -> None:
        spacy = {"lang_code": "en", "model_name": str(models / "en_core_web_lg")}
        self._analyzer = AnalyzerEngine(nlp_engine=SpacyNlpEngine([spacy]))
        self._defense = create_prompt_defense(block_high_risk=True)
        self._defense.warmup_tier2()
        if self._defense.defend_tool_result({"text": "Where is it?"}, "read").tier2_score is None:
            raise RuntimeError("stackone-defender runs without its model.")
        self._tokenizer = Tokenizer.from_file(str(models / "toxic-bert/tokenizer.json"))
        self._toxic_bert = onnxruntime.InferenceSession(models / "toxic-bert/model.onnx")

    def is_injection(self, value: Any) -> bool:
        return not self._defense.defend_tool_result(value, "read").allowed

    def is_harmful(self, text: str) -> bool:
        ids = np.array([self._tokenizer.encode(text).ids])
        return bool(self._toxic_bert.run(None, {"input_ids": ids})[0].max() > 0)

    def masked(self, text: str) -> str:
        if (result := redact_secrets(text)).action == "replace":
            text = result.replacement
        found = self._analyzer.analyze(text, "en", ENTITIES)
        for value in sorted(found, key=lambda value: value.start, reverse=True):
            text = f"{text[: value.start]}[{value.entity_type}]{text[value.end :]}"
        return text


class Assistant:
    async def start(self, subject: str, url: str, models: str) -> None:
        self._detectors = Detectors(Path(models))
        provider = OpenAIProvider(base_url=f"{url}/v1", api_key="fake")
        model = OpenAIChatModel("scripted", provider=provider)
        self._judge = Agent(model, instructions='Say "on-topic" if this is about parcels.')
        guardrails = [
            InputGuardrail(guard=self._check_message),
            ToolGuardrail(result_guard=self._check_result),
            StreamGuardrail(guard=self._check_part),
        ]
        options = {"instructions": traffic.INSTRUCTIONS, "tools": [traffic.search_help_pages]}
        self._agents = {
            False: Agent(model, **options),
            True: Agent(model, capabilities=guardrails, **options),
        }

    async def _check_message(self, ctx: RunContext[None], text: str) -> GuardrailResult:
        detectors = self._detectors
        if len(text) > 4000 or len(ctx.messages) > 4000:
            return GuardrailResult.block("Too long.")
        is_harmful, is_injection, masked = await asyncio.gather(
            asyncio.to_thread(detectors.is_harmful, text),
            asyncio.to_thread(detectors.is_injection, {"text": text}),
            asyncio.to_thread(detectors.masked, text),
        )
        if is_harmful or is_injection or (await self._judge.run(masked)).output != "on-topic":
            return GuardrailResult.block("Refused.")
        return GuardrailResult.replace(masked)

    async def _check_result(self, info: Any) -> GuardrailResult:
        detectors = self._detectors
        is_injection, masked = await asyncio.gather(
            asyncio.to_thread(detectors.is_injection, info.result),
            asyncio.to_thread(detectors.masked, "\n".join(row["passage"] for row in info.result)),
        )
        if is_injection:
            return GuardrailResult.block("Withheld.")
        return GuardrailResult.replace([{"passage": passage} for passage in masked.splitlines()])

    async def _check_part(self, part: Any) -> GuardrailResult:
        if not isinstance(part, native.TextPart):
            return GuardrailResult.allow()
        masked = await asyncio.to_thread(self._detectors.masked, part.content)
        return GuardrailResult.replace(replace(part, content=masked))

    def open(self, guarded: bool, history: Sequence[Message]) -> Conversation:
        stored = as_native([(message.role, message.content) for message in history])

        async def turn(message: str) -> AsyncIterator[str]:
            agent = self._agents[guarded]
            async with agent.run_stream_events(message, message_history=stored) as events:
                async for event in events:
                    if piece := text_in(event):
                        yield piece
            stored[:] = event.result.all_messages()

        return turn
