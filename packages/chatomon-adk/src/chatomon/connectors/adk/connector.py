"""The connector."""

import re
from collections.abc import Callable, Sequence
from inspect import isfunction
from typing import Any, Self

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.tools import FunctionTool
from google.adk.workflow import BaseNode, Edge, Workflow

from chatomon import ChatomonConfigError
from chatomon.connectors.adk import _compat, a2a, model, refusals
from chatomon.connectors.adk.agents import KnownTools, agents_in
from chatomon.connectors.adk.chat import ADKChat
from chatomon.connectors.adk.plugin import GuardPlugin, PluginCheck, plugin_of
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.schemas import Draft, Message, Question

_APP_OPTIONS = App.model_fields.keys() - {"name", "root_agent"}


class ADKConnector(Connector[App]):
    """Builds an `App` whose root is an `LlmAgent` on `model`.

    Args:
        turn_metadata: Is given the run's `ReadonlyContext`.
        options: For `LlmAgent`, or for `App` where they are its own, such as `plugins`.
    """

    tested_with = {"google-adk": "2.17.1"}  # noqa: RUF012
    sends_tenant_instructions = True

    def __init__(
        self, model: str | BaseLlm, *, turn_metadata: TurnMetadata | None = None, **options: Any
    ) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not model or not isinstance(model, str | BaseLlm):
            raise ChatomonConfigError(
                f"ADKConnector takes a model or its name, not {type(model).__name__}. For an agent "
                "or an App, use ADKConnector.from_agent()."
            )
        self._app_options = {key: options.pop(key) for key in _APP_OPTIONS & options.keys()}
        self._named = "name" in options
        self._wraps = False
        # An agent can have only one parent, and the caller's stay free for other connectors.
        sub_agents = [agent.clone() for agent in options.pop("sub_agents", ())]
        try:
            self._root: BaseNode = LlmAgent(
                **{"name": "atom", **options}, model=model, sub_agents=sub_agents
            )
        except ValueError as error:
            raise ChatomonConfigError(f"ADK cannot make this agent: {error}") from error

    @classmethod
    def from_agent(
        cls, agent: BaseNode | App, *, turn_metadata: TurnMetadata | None = None
    ) -> Self:
        """Guard a copy of an agent tree, a workflow or an App, with every agent that runs in it."""
        root = agent.root_agent if isinstance(agent, App) else agent
        if not isinstance(root, BaseNode):
            raise ChatomonConfigError(
                f"from_agent takes an ADK agent, workflow or App, not {type(agent).__name__}."
            )
        self = cls.__new__(cls)
        Connector.__init__(self, turn_metadata=turn_metadata)
        self._root, self._named, self._wraps = root, True, True
        kept = (*_APP_OPTIONS, "name") if isinstance(agent, App) else ()
        self._app_options = {key: getattr(agent, key) for key in kept}
        return self

    @property
    def max_tokens(self) -> int | None:
        config = getattr(self._root, "generate_content_config", None)
        return config.max_output_tokens if config else None

    @property
    def model_name(self) -> str | None:
        agent = self._first_llm_agent()
        return None if agent is None else getattr(agent.model, "model", str(agent.model)) or None

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> "ADKConnector":
        # Imported here, since a pydantic class is slow to make.
        from chatomon.connectors.adk.scripted import ScriptedLlm

        return ADKConnector(ScriptedLlm(model="scripted", write=write), tools=[tool])

    def build(self, guard: Guard) -> App:
        name = _identifier(guard.name)
        plugins = self._app_options.get("plugins", ())
        agents = list(agents_in(self._root))
        if any(isinstance(p, GuardPlugin) for p in plugins) or any(map(plugin_of, agents)):
            raise ChatomonConfigError(
                "This agent is guarded already. Put all the orbitals in one atom, or call the "
                "guarded agent through an AgentTool."
            )
        for agent in agents:
            if isinstance(agent, LlmAgent):
                refusals.check_agent(agent, guard)
        root_name = self._root.name if self._named else name
        plugin = GuardPlugin(
            guard, None if self._wraps else root_name, _known_tools(self._root, bool(plugins))
        )
        options = {"name": name, **self._app_options, "plugins": [plugin, *plugins]}
        return App(root_agent=self._guarded_root(root_name, plugin), **options)

    def _guarded_root(self, name: str, plugin: GuardPlugin) -> BaseNode:
        require = PluginCheck(plugin)
        root = _with_checked_outputs(self._root)
        if not isinstance(root, BaseAgent):
            return _compat.with_check(root, require)
        root = root.clone({"name": name})
        for agent in agents_in(root):  # After a transfer, a run begins at a sub-agent.
            agent.before_agent_callback = [require, *agent.canonical_before_agent_callbacks]
        return root

    def _first_llm_agent(self) -> LlmAgent | None:
        return next((agent for agent in agents_in(self._root) if isinstance(agent, LlmAgent)), None)

    async def ask(self, question: Question) -> Draft:
        if agent := self._first_llm_agent():
            return await model.ask(agent.canonical_model, question)
        raise ChatomonConfigError(
            f"ctx.ask found no LlmAgent in {self._root.name!r}. Give the orbital its own model."
        )

    def chat(
        self, agent: App, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> ADKChat:
        return ADKChat(agent, conversation_id, history)


def _with_checked_outputs(node: BaseNode) -> BaseNode:
    """The tree or workflow, or a copy of it whose A2A agents pass on only checked output."""
    if not any(map(a2a.is_agent, agents_in(node))):
        return node
    if isinstance(node, Workflow) and node.graph:
        copies = {each.name: _with_checked_outputs(each) for each in node.graph.nodes}
        edges = [
            Edge(from_node=copies[e.from_node.name], to_node=copies[e.to_node.name], route=e.route)
            for e in node.graph.edges
        ]
        graph = type(node.graph)(edges=edges)
        graph.validate_graph()
        return node.model_copy(update={"graph": graph})
    if isinstance(node, BaseAgent):
        node = node.clone()
        for agent in filter(a2a.is_agent, agents_in(node)):
            _compat.pass_on_checked_output(agent)
    return node


def _known_tools(root: BaseNode, has_plugins: bool) -> KnownTools:
    """Toolsets, other agents, plugins and model callbacks can all bring tools during a run."""
    tools = [tool for agent in agents_in(root) for tool in getattr(agent, "tools", ())]
    names = (getattr(tool, "name", None) or getattr(tool, "__name__", "") for tool in tools)
    is_alone = type(root) is LlmAgent and not (root.sub_agents or root.before_model_callback)
    are_functions = all(isfunction(tool) or type(tool) is FunctionTool for tool in tools)
    return KnownTools(frozenset(names), is_alone and are_functions and not has_plugins)


def _identifier(name: str) -> str:
    """An atom's name, as ADK allows it for an agent and for an app."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name[0].isalpha() and name not in ("user", "model") else f"atom_{name}"
