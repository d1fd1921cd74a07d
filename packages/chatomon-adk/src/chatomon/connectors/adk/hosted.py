"""What a response shows of the tools that the provider has run."""

from typing import Any

from google.adk.models.llm_response import LlmResponse

RAW = "openai_response"
"""In `custom_metadata`: the whole response of the Responses API, with citations and tool steps."""
_NOT_HOSTED = ("message", "reasoning", "function_call")


def raw_items(response: LlmResponse) -> tuple[list[dict[str, Any]], list[Any]]:
    """The hosted tools' steps and the citations in the raw response, if there is one."""
    steps, citations = [], []
    for item in (response.custom_metadata or {}).get(RAW, {}).get("output") or ():
        if item["type"] == "message":
            citations += [note for c in item["content"] for note in c.get("annotations") or ()]
        elif item["type"] not in _NOT_HOSTED:
            steps.append(item)
    return steps, citations


def tool_names(response: LlmResponse) -> tuple[str, ...]:
    """The tools that the provider has run."""
    steps, _ = raw_items(response)
    names = [step.get("name") or step["type"].removesuffix("_call") for step in steps]
    for part in (response.content.parts or ()) if response.content else ():
        if part.code_execution_result:
            names.append("code_execution")
        elif step := part.tool_call or part.tool_response:
            names.append(step.tool_type.value if step.tool_type else "tool_call")
    return tuple(names)


def cites(response: LlmResponse) -> bool:
    return bool(response.grounding_metadata or raw_items(response)[1])
