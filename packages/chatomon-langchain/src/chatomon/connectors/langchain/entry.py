"""The entry gate, for a list of messages that a caller gives."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.messages import TRANSLATOR, role_of
from chatomon.connectors.langchain.trimmed_turns import with_stand_ins
from chatomon.engine import Turn, admit


async def admit_messages(
    turn: Turn, given: list[BaseMessage], stored: Sequence[BaseMessage] | None = None
) -> list[BaseMessage]:
    """The given messages as they may be stored and read.

    `stored` is what the checkpoint holds, or None if nothing stores the conversation.
    """
    has_store, stored = stored is not None, with_stand_ins(stored) if stored else ()
    known: dict[str | None, BaseMessage] = {}
    if stored and any(message.id for message in given):
        # A message with a stored id overwrites the stored one, so history may come twice.
        known = {message.id: message for message in stored}
        resent = {message.id for message in given[: TRANSLATOR.first_new(given)]}
        stored = [message for message in stored if message.id not in resent]
    admission = await without_callbacks(
        admit(turn, stored=stored, passed=given, translator=TRANSLATOR, has_store=has_store)
    )
    admitted = admission.messages
    for position, message in enumerate(admitted if known else ()):
        is_withheld = position in admission and admission[position].withheld
        if is_withheld and message.id in known:  # A placeholder must overwrite nothing.
            if position < admission.first_new:
                admitted[position] = known[message.id]
            elif role_of(message) == "user":
                message.id = None
    return admitted
