"""The source of a bot with tools, on each framework's real client, and a script for its model."""

from chatomon.conformance.server import Reply, ToolCall

TOOL_KEY = "courier-portal-4711"
ORDER = "A1 is for ana@example.com, phone +44 20 7946 0958"
ERROR_PAGE = (
    "<!DOCTYPE html><html><head><title>502 Bad Gateway</title></head>"
    f"<body>{'<div class=row>The upstream is away.</div>' * 80}</body></html>"
)

_TOOLS = f'''
import time
from pathlib import Path

from chatomon import Atom, Verdict, When, orbital
from chatomon.orbitals import JudgeOrbital, PIIOrbital

HERE = Path(__file__).parent
PORTAL_KEY = "{TOOL_KEY}"

def look_up(order: str) -> str:
    """Find an order."""
    if order == "broken":
        raise RuntimeError(f"The portal refuses {{PORTAL_KEY}}")
    return "{ORDER}"

def refund(amount: int) -> str:
    """Pay back."""
    with open(HERE / "paid", "a") as file:
        file.write(f"{{amount}} ")
    while (HERE / "hang").exists():
        time.sleep(0.02)
    return f"paid {{amount}}"

def trimmed(messages):
    return messages[-1:] if (HERE / "trim").exists() else messages
'''

_CONNECTORS = {
    "pydantic_ai": """
from openai import AsyncOpenAI
from pydantic_ai import DeferredToolRequests, Tool
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from chatomon.connectors.pydantic_ai import PydanticAIConnector

client = AsyncOpenAI(base_url="URL/v1", api_key="KEY", max_retries=0)
close = client.close
connector = PydanticAIConnector(
    OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client)),
    instructions="The agent's own words.",
    tools=[look_up, Tool(refund, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
    capabilities=[ProcessHistory(trimmed)],
)
""",
    "langchain": """
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_anthropic import ChatAnthropic
from chatomon.connectors.langchain import LangChainConnector

@wrap_model_call
async def trim(request, handler):
    return await handler(request.override(messages=trimmed(request.messages)))

model = ChatAnthropic(model="scripted", base_url="URL", api_key="KEY", max_retries=0)
close = lambda: model._async_client.close()
connector = LangChainConnector(
    model,
    system_prompt="The agent's own words.",
    tools=[look_up, refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True}), trim],
)
""",
    "maf": """
from agent_framework import chat_middleware, tool
from agent_framework.openai import OpenAIChatClient
from openai import AsyncOpenAI
from chatomon.connectors.maf import MAFConnector

@chat_middleware
async def trim(context, call_next):
    context.messages = trimmed(context.messages)
    await call_next()

client = AsyncOpenAI(base_url="URL/v1", api_key="KEY", max_retries=0)
close = client.close
connector = MAFConnector(
    OpenAIChatClient(model="scripted", async_client=client),
    instructions="The agent's own words.",
    tools=[look_up, tool(refund, approval_mode="always_require")],
    middleware=[trim],
)
""",
    "adk": """
from google.adk.models import Gemini
from google.adk.tools import FunctionTool
from chatomon.connectors.adk import ADKConnector

def trim(callback_context, llm_request):
    llm_request.contents = trimmed(llm_request.contents)

options = {"api_key": "KEY", "enterprise": False}
model = Gemini(model="gemini-3-flash-preview", base_url="URL", client_kwargs=options)
close = lambda: model.api_client.aio.aclose()
connector = ADKConnector(
    model,
    instruction="The agent's own words.",
    tools=[look_up, FunctionTool(refund, require_confirmation=True)],
    before_model_callback=trim,
)
""",
    "langgraph": """
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from chatomon.connectors.langchain import LangChainConnector, reply_model

bare = ChatOpenAI(
    model="scripted", base_url="URL/v1", api_key="KEY", max_retries=0, stream_usage=True
)
close = bare.root_async_client.close

async def answer(state):
    model = bare if (HERE / "unmarked").exists() else reply_model(bare)
    return {"messages": [await model.bind_tools([look_up]).ainvoke(state["messages"])]}

builder = StateGraph(MessagesState).add_node(answer).add_node(ToolNode([look_up]))
builder.add_edge(START, "answer").add_edge("tools", "answer")
builder.add_conditional_edges("answer", tools_condition)
connector = LangChainConnector.from_agent(builder.compile())
""",
    "openai": """
from openai import AsyncOpenAI
from chatomon.connectors.openai import OpenAIConnector

client = AsyncOpenAI(base_url="URL/v1", api_key="KEY", max_retries=0)
close = client.close
connector = OpenAIConnector(client, model="scripted")
""",
}
CONNECTORS = list(_CONNECTORS)
FRAMEWORKS = ["pydantic_ai", "langchain", "maf", "adk"]
"""The connectors whose bots have approvals and trim their history."""

_ATOM = """
@orbital
async def no_promises(ctx):
    return Verdict.block(guidance="Do not.") if "promise" in ctx.message else Verdict.allow()

judge = JudgeOrbital("The message is polite.")
atom = Atom(
    name="shop",
    connector=connector,
    instructions="Be brief.",
    input_orbitals=[When(lambda ctx: "judge" in ctx.message, judge)],
    tool_result_orbitals=[PIIOrbital(types=["EMAIL", "PHONE"])],
    output_orbitals=[no_promises],
)
"""


def source(framework, url):
    connector = _CONNECTORS[framework].replace("URL", url).replace("KEY", key_of(framework))
    return _TOOLS + connector + _ATOM


def key_of(framework):
    """Shaped like no known key. Each has its own, since a key that was found once stays hidden."""
    return f"kq7-{framework}-plain"


def looking_up(order="A1", text=""):
    return Reply(text, tool_calls=[ToolCall("look_up", {"order": order})])


def refunding(*amounts):
    return Reply(tool_calls=[ToolCall("refund", {"amount": amount}) for amount in amounts])
