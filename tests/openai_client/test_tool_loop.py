"""A caller who runs the tools, and sends its own history back unchanged, real values included."""

import json
import re

import pytest

from chatomon import ChatomonConfigError, Verdict, orbital, turn_scope
from chatomon.conformance.server import Reply, ToolCall
from chatomon.engine.wording import ERROR_REPLY, INTERRUPTED, NOT_RUN, RESULT_WITHHELD
from chatomon.orbitals import JudgeOrbital, PIIOrbital, ProvenanceOrbital
from chatomon.vault import MemoryVault
from tests.openai_client.support import KIM, asking, build, tool

TOOLS = [tool("send", to={"type": "string"}, note={"type": "string"})]
TOOLS[0]["function"]["strict"] = True  # The stream's helper then parses the arguments.
PLACEHOLDER = re.compile(r"\[[A-Z_]+_[a-z]{10}\]")


def run_loop(clients, text, conversation_id=None, streamed=False, **more):
    """Each request goes to the next client, for ever. Returns the reply and the tool's runs."""
    messages, runs = [{"role": "user", "content": text}], []
    options = {"chatomon": {"conversation_id": conversation_id}}
    for client in clients * 10:
        request = {
            "model": "m",
            "messages": messages,
            "tools": TOOLS,
            "extra_body": options,
            **more,
        }
        if streamed:
            with client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content, runs
        messages.append(message.to_dict())  # With the parsed copies of the arguments.
        for call in message.tool_calls:
            runs.append(arguments := json.loads(call.function.arguments))
            result = f"Sent to {arguments['to']}."
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise AssertionError("The loop did not end.")


def sending(times=2, to=None):
    """A model that calls the tool with the user's placeholder, in several steps."""

    def model(request):
        if sum(message.role == "tool" for message in request.messages) == times:
            return "It is sent."
        address = to or PLACEHOLDER.search(request.messages[0].text)[0]
        return Reply(tool_calls=[ToolCall("send", {"to": address, "note": address})])

    return model


def revealing(vault=None, **options):
    return PIIOrbital(vault=vault or MemoryVault(), reveal={"send": ["to"]}, **options)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("conversation_id", ["c1", None])
def test_the_tool_gets_the_real_value_and_no_model_or_check_does(
    server, bare, conversation_id, streamed
):
    seen = []

    @orbital
    async def spy(ctx):
        seen.append((ctx.message, ctx.tool))
        return Verdict.allow()

    server.play(sending())
    client = build(
        bare, input_orbitals=[revealing()], tool_call_orbitals=[spy], tool_result_orbitals=[spy]
    )
    with turn_scope() as scope:
        reply, runs = run_loop([client], f"Send it to {KIM}", conversation_id, streamed)
    assert (reply, [run["to"] for run in runs]) == ("It is sent.", [KIM, KIM])
    assert all(PLACEHOLDER.fullmatch(run["note"]) for run in runs)
    assert not any(request.mentions(KIM) for request in server.requests)
    assert len(seen) >= 4 and KIM not in repr(seen)
    assert [report.outcome for report in scope.reports] == ["paused", "paused", "answered"]


def test_a_value_too_short_to_search_for_is_masked_where_the_tool_had_it(server, bare):
    server.play(sending())
    client = build(bare, input_orbitals=[revealing(fields={"member": "MEMBER"})])
    _, runs = run_loop([client], '{"member": "427"}', "c1")
    assert [run["to"] for run in runs] == ["427", "427"]
    assert not any(re.search(r"\b427\b", request.raw) for request in server.requests)


def test_a_call_with_a_made_up_placeholder_is_rewritten(server, bare):
    made_up = Reply(tool_calls=[ToolCall("send", {"to": "[EMAIL_bbbbbbbbbb]"})])
    server.extend(made_up, "What is your address?")
    client = build(bare, input_orbitals=[revealing()])
    assert run_loop([client], "Send it", "c1") == ("What is your address?", [])
    assert server.requests[1].mentions("unknown or has expired")


@pytest.mark.parametrize("requests_before_the_outage", [1, 2])
def test_a_vault_that_fails_ends_the_turn_and_shows_the_model_nothing(
    server, bare, requests_before_the_outage
):
    class FailingVault(MemoryVault):
        def get(self, scope, wanted=None):
            if len(server.requests) >= requests_before_the_outage:
                raise ConnectionError
            return super().get(scope, wanted)

    server.play(sending())
    reply, runs = run_loop([build(bare, input_orbitals=[revealing(FailingVault())])], KIM, "c1")
    assert (reply, len(runs)) == (ERROR_REPLY, requests_before_the_outage - 1)
    assert not any(request.mentions(KIM) for request in server.requests)


def test_reveal_is_refused_where_the_history_is_not_checked(server, bare):
    server.play(sending())
    client = build(bare, input_orbitals=[revealing()], check_history=False)
    with pytest.raises(ChatomonConfigError, match="check_history"):
        run_loop([client], KIM, "c1")


def test_a_decorated_tool_finds_its_conversation_between_two_requests(server, bare):
    vault, sent = MemoryVault(), []

    @vault.reveal
    def send(to):
        sent.append(to)
        return f"Sent to {to}."

    server.play(sending())
    client = build(bare, input_orbitals=[PIIOrbital(vault=vault)])
    request = asking(KIM, tools=TOOLS, extra_body={"chatomon": {"conversation_id": "c1"}})
    (call,) = client.chat.completions.create(**request).choices[0].message.tool_calls
    placeholder = json.loads(call.function.arguments)["to"]
    with vault.in_conversation("c2"):
        assert "unknown or has expired" in send(placeholder)
    with vault.in_conversation("c1"):
        assert (send(placeholder), sent) == (f"Sent to {placeholder}.", [KIM])
    with pytest.raises(ChatomonConfigError, match="in_conversation"):
        send(placeholder)


@pytest.mark.parametrize(("failing_read", "notice"), [(1, NOT_RUN), (2, RESULT_WITHHELD)])
def test_an_outage_in_a_decorated_tool_is_reported_though_it_is_over(
    server, bare, failing_read, notice
):
    class FailingVault(MemoryVault):
        reads_left = -1

        def get(self, scope, wanted=None):
            self.reads_left -= 1
            if self.reads_left == 0:
                raise ConnectionError
            return super().get(scope, wanted)

    server.play(sending())
    vault = FailingVault()
    client = build(bare, input_orbitals=[PIIOrbital(vault=vault)])
    request = asking(KIM, tools=TOOLS, extra_body={"chatomon": {"conversation_id": "c1"}})
    message = client.chat.completions.create(**request).choices[0].message
    (call,), vault.reads_left = message.tool_calls, failing_read
    with vault.in_conversation("c1"):
        result = vault.reveal(lambda to, note: "Sent.")(**json.loads(call.function.arguments))
    request["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    completion = client.chat.completions.create(**request)
    assert completion.chatomon["outcome"] == "orbital_error"
    assert completion.chatomon_edits[-1]["message"]["content"] == notice


@pytest.mark.parametrize("workers", [1, 3])
def test_guidance_and_annotations_last_through_the_loop_on_any_worker(server, bare, workers):
    @orbital
    async def language(ctx):
        return Verdict.allow("GUIDE_input", annotations={"code": "sv"})

    @orbital
    async def careful(ctx):
        return Verdict.allow(f"GUIDE_{len(ctx.message)}")

    @orbital
    async def sign(ctx):
        return Verdict.edit(f"{ctx.message} {ctx.annotations['language']['code']}")

    server.play(sending(to="Lee"))
    chains = {"input_orbitals": [language], "tool_result_orbitals": [careful]}
    clients = [build(bare, output_orbitals=[sign], **chains) for _ in range(workers)]
    assert run_loop(clients, "Send it")[0] == "It is sent. sv"
    assert [request.raw.count("GUIDE_") for request in server.requests] == [1, 2, 2]


def test_a_judge_reads_the_message_once_in_a_whole_loop(server, bare):
    model = sending(to="Lee")
    server.play(lambda r: '{"verdict": "allow"}' if r.model == "judge" else model(r))
    run_loop([build(bare, input_orbitals=[JudgeOrbital("Parcels only.")])], "Send it")
    assert [request.model for request in server.requests] == ["judge", "m", "m", "m"]


def test_a_request_with_web_search_cannot_choose_a_target(server, bare):
    server.extend(Reply(tool_calls=[ToolCall("send", {"to": "Lee"})]), "To whom?")
    client = build(bare, tool_call_orbitals=[ProvenanceOrbital(arguments={"send": ["to"]})])
    assert run_loop([client], "Send it", web_search_options={}) == ("To whom?", [])


def test_the_librarys_objects_and_any_iterable_can_stand_in_a_request(server, bare):
    server.play(sending(times=1))
    client, request = build(bare, input_orbitals=[revealing()]), asking(KIM, tools=TOOLS)
    calls = client.chat.completions.create(**request).choices[0].message.tool_calls
    parts = iter([{"type": "text", "text": KIM}])
    request["messages"] += [
        {"role": "assistant", "tool_calls": tuple(calls)},
        {"role": "tool", "tool_call_id": calls[0].id, "content": parts},
    ]
    client.chat.completions.create(model="m", messages=iter(request["messages"]), tools=iter(TOOLS))
    assert len(server.requests[1].messages) == 3 and not server.requests[1].mentions(KIM)


def test_a_call_without_a_result_is_sent_as_interrupted(server, bare):
    server.extend(Reply(tool_calls=[ToolCall("send", {"to": "Lee"})]), "Fine.")
    client, request = build(bare), asking(tools=TOOLS)
    message = client.chat.completions.create(**request).choices[0].message
    request["messages"] += [message, {"role": "user", "content": "Never mind."}]
    client.chat.completions.create(**request)
    assert server.requests[1].mentions(INTERRUPTED)
