"""The frozen data that orbitals, the engine and connectors exchange."""

from chatomon.schemas.context import Asks, OrbitalContext, ReplyText
from chatomon.schemas.conversation import History, Message, ToolCall, ToolResult
from chatomon.schemas.model import Draft, Question, Usage
from chatomon.schemas.report import ModelCall, OrbitalResult, Outcome, TurnReport, TurnUsage
from chatomon.schemas.verdict import SIDES, Action, ErrorPolicy, Side, Verdict

__all__ = [
    "SIDES",
    "Action",
    "Asks",
    "Draft",
    "ErrorPolicy",
    "History",
    "Message",
    "ModelCall",
    "OrbitalContext",
    "OrbitalResult",
    "Outcome",
    "Question",
    "ReplyText",
    "Side",
    "ToolCall",
    "ToolResult",
    "TurnReport",
    "TurnUsage",
    "Usage",
    "Verdict",
]
