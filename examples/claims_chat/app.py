"""The endpoint for the AI SDK's `useChat`. The browser keeps the history, and resends it."""

import os
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic_ai import AgentRunResult
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from pydantic_ai.ui.vercel_ai.response_types import BaseChunk, DataChunk

from examples.claims_chat.agent import Assessment, Policy, claims_agent

SESSIONS = {
    "kim": Policy("H-17", "English", 5000, ("Burst pipe; the plumber is pat@example.org",)),
    "uli": Policy("H-42", "German", 800),
}
"""By bearer token. Stands in for your sign-in."""

agent = claims_agent()
app = FastAPI()


def signed_in(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Policy:
    if policy := SESSIONS.get(bearer.credentials):
        return policy
    raise HTTPException(401, "Unknown token.")


async def send_assessment(result: AgentRunResult[Assessment]) -> AsyncIterator[BaseChunk]:
    """The page renders this one part, for answers and refusals alike."""
    yield DataChunk(type="data-assessment", data=result.output)


@app.post("/chat")
async def chat(request: Request, policy: Annotated[Policy, Depends(signed_in)]) -> Response:
    return await VercelAIAdapter.dispatch_request(
        request,
        agent=agent,
        model=f"openai-chat:{os.environ['MODEL']}",
        deps=policy,
        on_complete=send_assessment,
    )
