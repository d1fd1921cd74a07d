"""Builds atoms into LangGraph graphs, those of `create_agent` among them, and into chat models.

LangGraph saves and streams its input before any node runs, and a model's tokens reach callbacks
before any node has returned. So neither middleware nor a node of our own could guard a graph.
A guarded graph is a copy of the compiled graph, with gates in these places:

- The entry gate is in front of the graph: see `graph`, `entry` and `resume`.
- A gate around each node checks what the node writes, and hides how the node came by it: see
  `nodes`, `own_code` and `node_run`, and for the checks `writes`, `node_writes` and `notes`.
  When a verdict ends the turn, `ending` stops the graph.
- The tool gate is inside each `ToolNode`: see `tools`.
- The model gate is in a chat model that takes the place of the user's: see `proxy` and `model`.
  `agent` puts it in the node of `create_agent`. Elsewhere the user marks its place: see `marked`.

`standalone` puts the entry gate and the model gate in one chat model, which needs only
langchain-core.
"""

from chatomon.connectors.langchain.connector import LangChainConnector
from chatomon.connectors.langchain.marked import inner_graph, reply_model

__all__ = ["LangChainConnector", "inner_graph", "reply_model"]
