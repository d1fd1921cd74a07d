"""The model for the trial turn on a release of ADK that is newer than those tested."""

from collections.abc import AsyncGenerator, Callable

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types

from chatomon.schemas import Draft


class ScriptedLlm(BaseLlm):
    write: Callable[[object], Draft]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        draft = self.write([llm_request.contents, llm_request.config])
        parts = [types.Part(text=draft.text)] if draft.text else []
        for call in draft.calls:
            parts.append(types.Part.from_function_call(name=call.name, args=dict(call.arguments)))
        usage = types.GenerateContentResponseUsageMetadata()
        for partial in (True, False) if stream else (False,):
            content = types.Content(role="model", parts=parts)
            yield LlmResponse(content=content, partial=partial, usage_metadata=usage)
