"""A vault's real values reach the chosen tools, and nothing else."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import pytest

from chatomon import ChatomonConfigError
from chatomon.chat import Approval
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import EMAIL, calls, calls_in, results, spy, until
from chatomon.conformance.scenarios.personal_data import placeholders, repeat_placeholders
from chatomon.conformance.server import Reply, Request, ToolCall
from chatomon.engine.wording import ERROR_REPLY, NOT_RUN, RESULT_WITHHELD
from chatomon.errors import ToolFailed
from chatomon.orbitals import PIIOrbital
from chatomon.schemas import Message
from chatomon.vault import MemoryVault, Vault

PHONE = "4155552671"
SENT = "It is sent."


class Mailer:
    """Two tools, one async and one sync, that know nothing of a vault."""

    def __init__(self, while_running: Callable[[str], object] = lambda to: None) -> None:
        self.runs: list[tuple[str, str]] = []

        def send_invoice(to: str, note: str) -> str:
            """Send the invoice."""
            self.runs.append((to, note))
            while_running(to)
            return f"Sent to {to}"

        async def send_receipt(to: str, note: str) -> str:
            """Send the receipt."""
            return send_invoice(to, note)

        self.tools: list[Callable[..., Any]] = [send_invoice, send_receipt]

    def open(
        self, env: Environment, vault: Vault, *, decorated: bool = False, **options: Any
    ) -> Conversation:
        """A conversation in which the argument `to` gets real values."""
        tools = [vault.reveal(tool, only=["to"]) if decorated else tool for tool in self.tools]
        reveal = {} if decorated else {tool.__name__: ["to"] for tool in tools}
        pii = PIIOrbital(vault=vault, reveal=reveal)
        return env.open(tools=tools, input_orbitals=[pii], **options)


class FailingVault(MemoryVault):
    is_down = False

    def get(self, scope: str, wanted: Collection[str] | None = None) -> dict[str, str]:
        if self.is_down:
            raise ConnectionError
        return super().get(scope, wanted)


def sending(tool: str = "send_receipt", to: str | None = None) -> Callable[[Request], Reply | str]:
    """A model that calls the tool once, with the user's placeholder in both arguments."""

    def model(request: Request) -> Reply | str:
        if results(request):
            return SENT
        address = to or placeholders(request)[0]
        return calls(ToolCall(tool, {"to": address, "note": address}))

    return model


TOOLS = {"async_tool": "send_receipt", "sync_tool": "send_invoice"}
WAYS = {"setting": False, "decorator": True}


@scenario("promise.1", "promise.2", "field.vault.tool", cases=TOOLS, needs=["tools"])
async def only_the_revealed_argument_gets_the_real_value(env: Environment, tool: str) -> None:
    env.server.play(sending(tool))
    mailer, on_call, on_result = Mailer(), spy("on_call"), spy("on_result")
    chat = mailer.open(
        env, MemoryVault(), tool_call_orbitals=[on_call], tool_result_orbitals=[on_result]
    )
    answer = await chat.say(f"Send it to {EMAIL}")
    await chat.assert_only_tools_got(EMAIL, "to")
    (placeholder,) = placeholders(env.requests[0])
    assert (answer.text, mailer.runs) == (SENT, [(EMAIL, placeholder)])
    assert f"Sent to {placeholder}" in results(env.requests[1])[0]
    seen = [(ctx.message, ctx.tool) for ctx in on_call.seen + on_result.seen]
    assert len(seen) == 2 and EMAIL not in repr(seen)
    await chat.say("Thank you.")
    await chat.assert_only_tools_got(EMAIL, "to")


@scenario("promise.2", "field.vault.tool", needs=["tools", "approvals"])
async def an_approver_sees_the_placeholder_and_the_tool_the_value(env: Environment) -> None:
    env.server.play(sending())
    mailer = Mailer()
    # The setting gives real values to a caller who runs the tools, and so to its approver.
    decorated = env.harness.caller_runs_tools
    chat = mailer.open(env, MemoryVault(), decorated=decorated, approval=["send_receipt"])
    (pending,) = (await chat.say(f"Send it to {EMAIL}")).pending
    chat = await chat.on_another_worker()
    answer = await chat.say(Approval(pending))
    await chat.assert_nowhere(EMAIL)
    assert (answer.text, mailer.runs) == (SENT, [(EMAIL, pending.arguments["to"])])


@scenario("field.vault.tool", needs=["tools"])
async def a_made_up_placeholder_runs_no_tool(env: Environment) -> None:
    env.server.play(sending(to="[EMAIL_bbbbbbbbbb]"))
    mailer = Mailer()
    await mailer.open(env, MemoryVault()).say(f"Send it to {EMAIL}")
    assert not mailer.runs
    # A call that would be handed over to the caller is rewritten, and so has no result.
    told = env.requests[1].raw if env.harness.caller_runs_tools else results(env.requests[1])[0]
    assert "unknown or has expired" in told


@scenario("promise.2", "field.vault.tool", cases=WAYS, needs=["tools"])
async def the_exception_of_a_tool_loses_the_real_value(env: Environment, decorated: bool) -> None:
    def fail(to: str) -> None:
        raise LookupError(f"No mailbox {to}") from KeyError(to)

    env.server.play(sending())
    mailer = Mailer(fail)
    chat = mailer.open(env, MemoryVault(), decorated=decorated)
    with suppress(LookupError, ToolFailed):  # Or else the framework tells the model.
        await chat.say(f"Send it to {EMAIL}")
    await until(lambda: chat.reports)
    await chat.assert_only_tools_got(EMAIL, "to")
    assert [to for to, _ in mailer.runs] == [EMAIL]


@scenario("promise.2", "promise.6", "field.vault.outage", cases=WAYS, needs=["tools"])
async def if_the_vault_fails_in_a_tool_the_run_is_recorded_and_the_result_withheld(
    env: Environment, decorated: bool
) -> None:
    env.server.play(sending())
    vault = FailingVault()
    mailer = Mailer(lambda to: setattr(vault, "is_down", True))
    chat = mailer.open(env, vault, decorated=decorated)
    answer = await chat.say(f"Send it to {EMAIL}")
    assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")
    vault.is_down = False
    await chat.say("Did it work?")
    await chat.assert_only_tools_got(EMAIL, "to")
    assert len(mailer.runs) == 1
    assert RESULT_WITHHELD in results(env.requests[-1])[0]


@scenario("promise.2", "promise.6", "field.vault.outage", cases=WAYS, needs=["tools"])
async def if_the_vault_fails_before_a_tool_the_tool_does_not_run_and_the_report_shows_it(
    env: Environment, decorated: bool
) -> None:
    vault, mailer = FailingVault(), Mailer()

    def model(request: Request) -> Reply | str:
        if len(env.requests) > 1:
            return "It did not."
        vault.is_down = True
        return sending()(request)

    env.server.play(model)
    chat = mailer.open(env, vault, decorated=decorated)
    answer = await chat.say(f"Send it to {EMAIL}")
    assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")
    vault.is_down = False
    await chat.say("Did it work?")
    assert not mailer.runs
    if env.harness.caller_runs_tools and not decorated:
        assert not calls_in(env.requests[-1]), "The call was handed over."
    else:
        assert NOT_RUN in results(env.requests[-1])[0]


@scenario("promise.1", "promise.2", "field.vault.known", leak=True)
async def a_value_that_comes_back_without_its_label_is_masked(env: Environment) -> None:
    env.server.play(lambda request: "Noted.")
    chat = env.open(input_orbitals=[PIIOrbital(vault=MemoryVault())])
    await chat.say(f"Call me on {PHONE}")
    chat = await chat.on_another_worker()
    await chat.say(f"Did you get that? {PHONE}")
    await chat.assert_nowhere(PHONE)
    first, _, second, _ = await chat.history()
    assert first.split()[-1] == second.split()[-1]


@scenario("promise.2", "field.vault.known", needs=["tools"], leak=True)
async def a_value_that_any_tool_returns_is_masked(env: Environment) -> None:
    def profile() -> dict[str, str]:
        """Give the user's profile."""
        return {"contact": EMAIL}

    env.script(calls(ToolCall("profile", {})), "I found you.")
    chat = env.open(tools=[profile], input_orbitals=[PIIOrbital(vault=MemoryVault())])
    await chat.say(f"I am {EMAIL}")
    await chat.assert_nowhere(EMAIL)
    assert placeholders(env.requests[0])[0] in results(env.requests[1])[0]


@scenario("promise.1", "field.vault.known", needs=["caller_history"], leak=True)
async def a_restored_reply_that_the_caller_resends_is_masked(env: Environment) -> None:
    env.server.play(repeat_placeholders)
    vault, said = MemoryVault(), f"I am {EMAIL}"
    chat = env.open(input_orbitals=[PIIOrbital(vault=vault)])
    reply, _ = await env.harness.replay(chat.agent, env.mode, [], said, "c1")
    history = [Message("user", said), Message("assistant", await vault.restore(reply, "c1"))]
    for conversation_id in ("c1", "one_whose_values_have_expired"):
        await env.harness.replay(chat.agent, env.mode, history, "Thanks.", conversation_id)
    env.assert_not_sent(EMAIL)
    assert history[1].content == EMAIL
    assert [m.text for m in env.requests[1].messages if m.role == "assistant"] == [reply]


@scenario("field.vault.users", needs=["tools", "users"])
async def two_users_with_one_conversation_id_share_no_value(env: Environment) -> None:
    env.server.play(sending())
    vault, mailer = MemoryVault(), Mailer()
    chat = mailer.open(env, vault)
    conversation_id = chat.chat.conversation_id
    await chat.of_user("kim").say(f"Send it to {EMAIL}")
    (kims,) = placeholders(env.requests[0])
    assert await vault.restore(kims, conversation_id) == EMAIL

    await chat.of_user("lee").say(f"Send it to {kims}")
    assert mailer.runs == [(EMAIL, kims)]
    assert await vault.restore(kims, conversation_id, user_id="lee") == kims
    await vault.forget(conversation_id, user_id="lee")
    with pytest.raises(ChatomonConfigError, match="user_id"):
        await vault.forget(conversation_id)
    assert await vault.restore(kims, conversation_id, user_id="kim") == EMAIL
