"""Puts the gates into `create_agent`."""

from collections.abc import Mapping
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import SystemMessage

from chatomon.connectors.base import Guard
from chatomon.connectors.langchain.graph import Graph, GuardedGraph
from chatomon.connectors.langchain.messages import instructed
from chatomon.connectors.langchain.middleware import (
    ChatomonModel,
    ChatomonReplies,
    overrides,
    watched,
)
from chatomon.connectors.langchain.model import GatedModel
from chatomon.connectors.langchain.tools import ChatomonCalls, ChatomonResults


def guarded_agent(model: Any, guard: Guard, options: Mapping[str, Any]) -> Graph:
    """Each middleware costs time in every turn, so an agent gets only those that it needs."""
    options = dict(options)
    own = list(options.pop("middleware", ()))
    middleware = [watched(each, guard) for each in own]
    swaps_models = any(overrides(each, "wrap_model_call") for each in own)
    if swaps_models:
        middleware.insert(0, ChatomonReplies(guard))
    if swaps_models or options.get("response_format") is not None:
        middleware.append(ChatomonModel(guard))
    else:
        model = GatedModel.round(model, guard)
        if guard.instructions:
            prompt = options.get("system_prompt")
            system = SystemMessage(prompt) if isinstance(prompt, str) else prompt
            options["system_prompt"] = instructed(system, guard.instructions)
    if options.get("tools") or any(
        getattr(each, "tools", None) or overrides(each, "wrap_tool_call") for each in own
    ):
        middleware = [ChatomonResults(guard), *middleware, ChatomonCalls(guard)]
    return GuardedGraph.round(create_agent(model, middleware=middleware, **options), guard)
