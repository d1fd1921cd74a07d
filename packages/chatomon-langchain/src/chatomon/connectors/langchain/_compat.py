"""Every use of a private member of LangChain or LangGraph.

The guarded chat model imports this module, so LangGraph is imported only inside functions.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from copy import copy
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import _configure_hooks

from chatomon import blocking

Node = TypeVar("Node")
Gate = Callable[..., Awaitable[Any]]

# Keys of `config["configurable"]`, under which a graph passes things on to the graphs inside it.
CALL = "__pregel_call"
CHECKPOINTER = "__pregel_checkpointer"
DURABILITY = "__pregel_durability"
RUNTIME = "__pregel_runtime"
SEND = "__pregel_send"
STREAM = "__pregel_stream"
TASK_ID = "__pregel_task_id"

NAMESPACE = "langgraph_checkpoint_ns"
"""The key of `config["metadata"]` that names the running task, after the tasks around it."""

GLOBAL_CALLBACKS = _configure_hooks
"""What `register_configure_hook` was given: handlers that join every call, whatever its config."""

to_prompt = BaseChatModel._convert_input


def generate(model: BaseChatModel, messages: Any, keywords: Mapping[str, Any], sync: bool) -> Any:
    """Call the model beneath its public methods, which always report to callbacks."""
    method = model._generate_with_cache if sync else model._agenerate_with_cache
    return method(messages, **keywords)


def stream(model: BaseChatModel, messages: Any, keywords: Mapping[str, Any], sync: bool) -> Any:
    return (model._stream if sync else model._astream)(messages, **keywords)


def with_responses_closed_by(claude_model: Any, stack: AsyncExitStack) -> Any:
    """A copy of a `ChatAnthropic`, whose HTTP responses are closed when the stack is left."""

    async def create(*arguments: Any, **keywords: Any) -> Any:
        made = await claude_model._acreate(*arguments, **keywords)
        if response := getattr(made, "http_response", None):  # Older ones return a bare stream.
            stack.push_async_callback(response.aclose)
        return made

    changed = claude_model.model_copy()
    vars(changed)["_acreate"] = create
    return changed


def should_stream(model: BaseChatModel, keywords: Mapping[str, Any], sync: bool) -> bool:
    return model._should_stream(async_api=not sync, **keywords)


def raise_if_incomplete(model: BaseChatModel, chunks: list[Any]) -> None:
    """Newer chat models raise for a stream that ended early."""
    if check := getattr(model, "_raise_if_stream_incomplete", None):
        check(chunks)


def invocation_params(model: object, keywords: dict[str, Any]) -> dict[str, Any]:
    """What a model tells callbacks about a call."""
    return (
        model._get_invocation_params(**keywords) if isinstance(model, BaseChatModel) else keywords
    )


def langsmith_params(model: object, keywords: Mapping[str, Any]) -> Any:
    return model._get_ls_params(**keywords) if isinstance(model, BaseChatModel) else {}


def uses_responses_api(openai_model: Any, keywords: Mapping[str, Any]) -> bool:
    return bool(openai_model._use_responses_api({**openai_model.model_kwargs, **keywords}))


def configured(model: Any, config: RunnableConfig) -> Any:
    """The model that the config chooses, if this is a configurable one from `init_chat_model`."""
    return model._model(config) if type(model).__name__ == "_ConfigurableModel" else model


def graph_arguments(graph: Any) -> dict[str, Any]:
    """The keywords from which a compiled graph's own `copy` makes a new one."""
    return {k: v for k, v in vars(graph).items() if k not in ("__orig_class__", "gated")}


def merged_config(graph: Any, config: RunnableConfig | None) -> RunnableConfig:
    """The `configurable` of a run: the caller's, the graph's, and that of any outer graph."""
    own, given = graph.config or {}, config or {}
    if not (own.get("configurable") or var_child_runnable_config.get()):  # Nothing to merge.
        return {"configurable": dict(given.get("configurable") or {})}
    from langgraph._internal._config import ensure_config

    return ensure_config(graph.config, config)


def checkpointer(graph: Any, config: RunnableConfig) -> Any:
    """The checkpointer that a run with this config will use, if any."""
    saver = config["configurable"].get(CHECKPOINTER, graph.checkpointer)
    if graph.checkpointer is False or saver is None or saver is True:
        return None
    return graph._apply_checkpointer_allowlist(saver)


def refusal_node(graph: Any, code: Any, trigger: str, reads: list[str]) -> Any:
    """A node that runs when `trigger` is written, and writes its update as the others do."""
    other = graph.nodes[next(iter(graph.builder.nodes))]
    return type(other)(bound=code, triggers=[trigger], channels=reads, writers=other.writers[:1])


def is_conditional_edge(writer: Any) -> bool:
    return not hasattr(writer, "writes")


def names_used_by(function: Any) -> list[Any]:
    """The values of the globals and the free variables that a function's code names."""
    from langgraph.pregel._utils import get_function_nonlocals

    return get_function_nonlocals(function)


def around_tool_calls(node: Node, outer: Gate, inner: Gate) -> Node:
    """A copy of a `ToolNode`, with `outer` around its `wrap_tool_call` and `inner` inside that.

    A gate is given the method that it stands in for, whether the run is sync, and the arguments.
    The public `wrap_tool_call` will not do: a node that has one handles exceptions differently.
    """
    gated: Any = copy(node)
    gated.func, gated.afunc = gated._func, gated._afunc
    gated._run_one, gated._arun_one = _around(outer, gated._run_one, gated._arun_one)
    methods = _around(inner, gated._execute_tool_sync, gated._execute_tool_async)
    gated._execute_tool_sync, gated._execute_tool_async = methods
    return gated  # type: ignore[no-any-return]


class Agent(NamedTuple):
    """What the `model` node of `create_agent` works with."""

    model: Any
    system_message: Any
    response_format: Any
    has_middleware: bool
    """Whether any middleware has `wrap_model_call`."""


def agent_of(node: Any) -> Agent | None:
    """None unless this is the `model` node of `create_agent`."""
    function = vars(node).get("func") if isinstance(node, Runnable) else None
    if getattr(function, "__qualname__", "") != "create_agent.<locals>.model_node":
        return None
    names = ("model", "system_message", "initial_response_format", "wrap_model_call_handler")
    model, system, response_format, handler = (_cells(function)[n].cell_contents for n in names)
    return Agent(model, system, response_format, handler is not None)


def around_model_call(node: Node, gate: Gate) -> Node:
    """A copy of the `model` node of `create_agent`, with `gate` inside all of its middleware."""
    gated: Any = copy(node)
    cells, async_cells = _cells(gated.func), _cells(gated.afunc)
    steps = cells["_execute_model_sync"], async_cells["_execute_model_async"]
    sync_step, async_step = _around(gate, *(step.cell_contents for step in steps))
    gated.func = _with_cells(gated.func, cells | {"_execute_model_sync": CellType(sync_step)})
    async_cells["_execute_model_async"] = CellType(async_step)
    gated.afunc = _with_cells(gated.afunc, async_cells)
    return gated  # type: ignore[no-any-return]


def _around(gate: Gate, sync_method: Any, async_method: Any) -> tuple[Any, Any]:
    def sync_gate(*arguments: Any) -> Any:
        return blocking.run(gate(blocking.as_async(sync_method), True, *arguments))

    return sync_gate, partial(gate, async_method, False)


def _cells(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))


def _with_cells(function: Any, cells: dict[str, CellType]) -> FunctionType:
    return FunctionType(function.__code__, function.__globals__, closure=tuple(cells.values()))
