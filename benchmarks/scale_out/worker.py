"""A worker process. It reads turns as JSON lines, serves them at once, and tells what happens."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from benchmarks.load.markers import Marker
from chatomon import Atom, OrbitalContext, Verdict, orbital, turn_scope
from chatomon.orbitals import PIIOrbital, TurnLimitOrbital
from chatomon.vault import RedisVault

MAX_TURNS = 6

Say = Callable[[str, str], Awaitable[str]]
"""Runs a turn, given the conversation's id and the message, and returns the reply."""

_job: ContextVar[dict[str, Any]] = ContextVar("job")


def _tell(**news: Any) -> None:
    print(json.dumps({"conversation": _job.get()["conversation"], **news}), flush=True)


async def _reach(point: str) -> None:
    """Wait to be killed, if this turn is to end here."""
    if _job.get()["stall"] == point:
        _tell(stalled=point)
        await asyncio.Event().wait()


def _marker(kind: str) -> str:
    return str(Marker(kind, _job.get()["conversation"], _job.get()["turn"]))


@orbital(timeout=600)
async def judge(ctx: OrbitalContext) -> Verdict:
    await _reach(ctx.side)
    if ctx.side == "input":
        _tell(counted=ctx.annotations["turn_limit"]["turn"])
    if _marker(ctx.side) not in ctx.message:
        return Verdict.allow()
    if ctx.side == "tool_result":
        return Verdict.edit(ctx.message.replace(_marker(ctx.side), "[edited]"))
    return Verdict.block() if ctx.side == "input" else Verdict.block(guidance=_marker("guide"))


def _build(vault: RedisVault, connect: Callable[..., Any]) -> Any:
    @vault.reveal
    async def send_receipt(to: str) -> str:
        """Email the receipt."""
        _tell(sent_to=to)
        await _reach("tool")
        return f"Sent to {to}, {_marker('tool_result')}"

    return Atom(
        name="shop",
        connector=connect(tools=[send_receipt]),
        input_orbitals=[TurnLimitOrbital(max_turns=MAX_TURNS), PIIOrbital(vault=vault), judge],
        output_orbitals=[judge],
        tool_call_orbitals=[judge],
        tool_result_orbitals=[judge],
    ).build()


@asynccontextmanager
async def langchain(database_url: str, model_url: str, vault: RedisVault) -> AsyncIterator[Say]:
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    from chatomon.connectors.langchain import LangChainConnector

    model = ChatOpenAI(model="scripted", base_url=f"{model_url}/v1", api_key="fake")
    async with AsyncPostgresSaver.from_conn_string(database_url) as saver:
        await saver.setup()
        agent = _build(
            vault, lambda tools: LangChainConnector(model, tools=tools, checkpointer=saver)
        )

        async def say(conversation: str, message: str) -> str:
            config = {"configurable": {"thread_id": conversation}}
            state = await agent.ainvoke({"messages": [message]}, config, durability="sync")
            return state["messages"][-1].text

        yield say


@asynccontextmanager
async def adk(database_url: str, model_url: str, vault: RedisVault) -> AsyncIterator[Say]:
    from google.adk.runners import Runner
    from google.adk.sessions import DatabaseSessionService

    from chatomon.connectors.adk import ADKConnector
    from tests.harnesses.adk import gemini, said

    app = _build(vault, lambda tools: ADKConnector(gemini(model_url), tools=tools))
    url = database_url.replace("postgresql:", "postgresql+asyncpg:")
    async with DatabaseSessionService(url) as sessions:
        await sessions.list_sessions(app_name=app.name, user_id="user")  # This makes the tables.
        runner = Runner(app=app, session_service=sessions, auto_create_session=True)

        async def say(conversation: str, message: str) -> str:
            user = f"user-{conversation}"
            run = runner.run_async(user_id=user, session_id=conversation, new_message=said(message))
            return [event async for event in run if event.content][-1].content.parts[0].text

        yield say


FRAMEWORKS = {"langchain": langchain, "adk": adk}


async def _serve(say: Say, job: dict[str, Any]) -> None:
    _job.set(job)
    with turn_scope() as scope:
        reply = await say(str(job["conversation"]), job["message"])
    _tell(reply=reply, outcomes=[report.outcome for report in scope.reports])


async def main(framework: str, database_url: str, redis_url: str, model_url: str) -> None:
    jobs = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(jobs), sys.stdin)
    agent = FRAMEWORKS[framework](database_url, model_url, RedisVault(redis_url))
    async with agent as say, asyncio.TaskGroup() as turns:
        print("ready", flush=True)
        async for line in jobs:
            turns.create_task(_serve(say, json.loads(line)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
