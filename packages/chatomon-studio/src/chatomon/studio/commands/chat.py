"""`chatomon chat`."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from chatomon import Atom, TurnRefused, _payload, turn_scope
from chatomon.audit import trail
from chatomon.chat import Approval, Chat
from chatomon.scope import TENANT_KEY
from chatomon.studio.commands.terminal import console, print_error, printable, say
from chatomon.studio.models import StandIn
from chatomon.studio.paragraphs import ReplyListener
from chatomon.studio.target import require_tenant


def talk(atom: Atom[Any], tenant: str | None, *, show_trail: bool) -> None:
    require_tenant(atom, tenant)
    if isinstance(atom.connector, StandIn):
        say("No model is named, so a stand-in repeats what it is sent. Name one with --model.")
    if atom.tenants and tenant is None:
        say("This is the base policy. Choose a tenant with --tenant.")
    with turn_scope(None if tenant is None else {TENANT_KEY: tenant}):
        # Through the metadata if there is a tenant, so that conditions and the vault see it too.
        _converse(atom.for_tenant(None) if tenant is None else atom, show_trail)


def _converse(atom: Atom[Any], show_trail: bool) -> None:
    shown = atom.unobserved("full")
    agent = shown.build()
    chat = shown.connector.chat(agent)
    say(f"Talking to {atom.name}. /new starts again, and /quit or Ctrl-D leaves.", "dim")
    with asyncio.Runner() as loop:  # One loop for all turns, as the model's client expects.
        try:
            while (message := console.input("\nyou> ").strip()) != "/quit":
                given: Sequence[str | Approval] = [message] if message else []
                if message == "/new":
                    chat, given = shown.connector.chat(agent), []
                while given:
                    say(f"{atom.name}> ", "bold", end="")
                    loop.run(_turn(chat, given, ReplyListener(atom.name)))
                    if show_trail and chat.report:
                        say(trail(chat.report), "dim")
                    given = _approvals(chat)
        except (EOFError, KeyboardInterrupt):
            say("")


async def _turn(chat: Chat, given: Sequence[str | Approval], listener: ReplyListener) -> None:
    streamed = printed = ""
    try:
        with turn_scope() as scope:
            scope.listen = listener.listen
            async with aclosing(chat.stream(*given)) as texts:
                async for text in texts:
                    streamed += text
                    whole = listener.paragraphs(streamed)
                    say(whole[len(printed) :], end="")
                    printed = whole
    except TurnRefused as refusal:
        say("" if streamed else refusal.reply)
    except Exception as error:
        say("")
        print_error(f"The run failed with {type(error).__name__}: {error}")
    else:
        say(chat.answer.text if chat.answer and not streamed else "")


def _approvals(chat: Chat) -> list[Approval]:
    approvals = []
    for call in chat.answer.pending if chat.answer else ():
        question = f"Run {call.name} with {_payload.render(dict(call.arguments))[0]}? [y/N] "
        answer = console.input(printable(question), markup=False, emoji=False)
        approvals.append(Approval(call, approved=answer.strip().lower() in ("y", "yes")))
    return approvals
