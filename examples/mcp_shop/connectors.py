"""A connector with the tools of an MCP server, which runs as a subprocess, in each framework."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from chatomon.connectors.base import Connector
from examples import connectors
from examples.connectors import Endpoint


@asynccontextmanager
async def pydantic_ai(at: Endpoint, command: str, args: list[str]) -> AsyncIterator[Connector[Any]]:
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from chatomon.connectors.pydantic_ai import PydanticAIConnector

    provider = OpenAIProvider(base_url=at.base_url, api_key=at.api_key)
    transport = StdioTransport(command, args, keep_alive=False)
    async with MCPToolset(transport, init_timeout=60) as tools:
        yield PydanticAIConnector(OpenAIChatModel(at.model, provider=provider), toolsets=[tools])


@asynccontextmanager
async def langchain(at: Endpoint, command: str, args: list[str]) -> AsyncIterator[Connector[Any]]:
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    async with MCPAdapter(StdioTransport(command, args, keep_alive=False)) as adapter:
        yield connectors.langchain(at, await adapter.list_tools())


@asynccontextmanager
async def maf(at: Endpoint, command: str, args: list[str]) -> AsyncIterator[Connector[Any]]:
    from agent_framework import MCPStdioTool

    async with MCPStdioTool("shop", command=command, args=args, load_prompts=False) as tools:
        yield connectors.maf(at, [tools])


@asynccontextmanager
async def adk(at: Endpoint, command: str, args: list[str]) -> AsyncIterator[Connector[Any]]:
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    server = StdioServerParameters(command=command, args=args)
    tools = McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))
    try:
        yield connectors.adk(at, [tools])
    finally:
        await tools.close()


WITH_MCP = {"pydantic-ai": pydantic_ai, "langchain": langchain, "maf": maf, "adk": adk}
