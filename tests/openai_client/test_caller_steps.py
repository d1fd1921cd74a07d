"""The option `check`: for calls that are about to run, and a result that is to be the reply."""

import json

import pytest

from chatomon import Verdict, turn_scope
from chatomon.connectors.openai.protocol import InvalidRequest
from chatomon.engine.wording import NOT_RUN
from chatomon.orbitals import PIIOrbital, ToolPolicyOrbital
from chatomon.vault import MemoryVault
from tests.openai_client.support import BANNED, KIM, ban, build, tool

USER = {"role": "user", "content": f"Send it to {KIM}"}


def calling(*recipients):
    functions = ({"name": "send", "arguments": json.dumps({"to": to})} for to in recipients)
    calls = [{"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    return {"role": "assistant", "tool_calls": calls}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def check(client, what, *messages):
    return client.chat.completions.create(
        model="m",
        messages=messages,
        tools=[tool("send", to={"type": "string"})],
        extra_body={"chatomon": {"conversation_id": "c1", "check": what}},
    )


def arguments(message):
    return [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]


def test_only_the_calls_that_pass_come_back_and_no_model_is_asked(server, bare):
    client = build(bare, tool_call_orbitals=[ban(), PIIOrbital()])
    with turn_scope() as scope:
        checked = check(client, "calls", USER, calling("Lee", BANNED, KIM))
    assert arguments(checked.choices[0].message.to_dict()) == [{"to": "Lee"}, {"to": "[EMAIL]"}]
    assert checked.chatomon_results == [result("c1", NOT_RUN)]
    (edit,) = checked.chatomon_edits
    assert (edit["index"], arguments(edit["message"])) == (
        1,
        [{"to": "Lee"}, {}, {"to": "[EMAIL]"}],
    )
    assert ([report.outcome for report in scope.reports], server.requests) == (["paused"], [])


@pytest.mark.parametrize("ids", [("a", "b", "c"), ("a", "a", "a"), ("", "", "")])
@pytest.mark.parametrize("recipients", [("Ann", "Bo", "Cy"), ("Ann", "Ann", "Ann")])
@pytest.mark.parametrize("answered", [0, 1, 2])
def test_each_call_counts_towards_the_limit(server, bare, ids, recipients, answered):
    client = build(bare, tool_call_orbitals=[ToolPolicyOrbital(max_calls=2, reply="Too many.")])
    calls = [c | {"id": id} for c, id in zip(calling(*recipients)["tool_calls"], ids, strict=True)]
    history = [USER]
    for call in calls[:answered]:
        history += [{"role": "assistant", "tool_calls": [call]}, result(call["id"], "Sent.")]
    over = check(client, "calls", *history, {"role": "assistant", "tool_calls": calls[answered:]})
    assert over.choices[0].message.content == "Too many."
    if within := calls[answered:2]:
        checked = check(client, "calls", *history, {"role": "assistant", "tool_calls": within})
        assert checked.choices[0].message.to_dict()["tool_calls"] == within


def test_a_verdict_that_ends_the_turn_stops_every_call(bare):
    client = build(bare, tool_call_orbitals=[ban(Verdict.block("Please call us."))])
    checked = check(client, "calls", USER, calling("Lee", BANNED, "Kim"))
    message = checked.choices[0].message
    assert (message.content, message.tool_calls) == ("Please call us.", None)
    assert checked.chatomon["outcome"] == "blocked"
    assert checked.chatomon_results == [result(f"c{n}", NOT_RUN) for n in range(3)]


def test_a_real_value_is_in_the_call_to_run_and_in_no_edit(bare):
    client = build(bare, input_orbitals=[PIIOrbital(vault=MemoryVault(), reveal={"send": ["to"]})])
    checked = check(client, "calls", USER, calling(KIM))
    assert arguments(checked.choices[0].message.to_dict()) == [{"to": KIM}]
    assert len(checked.chatomon_edits) == 2 and KIM not in repr(checked.chatomon_edits)


def test_a_result_as_the_reply_passes_both_chains_once(server, bare):
    client = build(
        bare, tool_result_orbitals=[PIIOrbital()], output_orbitals=[ban(Verdict.edit("Sent."))]
    )
    for text, shown in (f"To {KIM}", "To [EMAIL]"), (BANNED, "Sent."):
        with turn_scope() as scope:
            checked = check(client, "result_as_reply", USER, calling("Lee"), result("c0", text))
        assert (checked.choices[0].message.content, server.requests) == (shown, [])
        assert checked.chatomon_edits == [{"index": 2, "message": result("c0", shown)}]
        (report,) = scope.reports
        assert (report.outcome, len(report.tool_results), len(report.output)) == ("answered", 1, 1)


@pytest.mark.parametrize(
    ("what", "last"), [("calls", USER), ("result_as_reply", calling("Lee")), (True, calling("Lee"))]
)
def test_a_check_of_something_that_the_last_message_lacks_is_refused(bare, what, last):
    with pytest.raises(InvalidRequest, match=r"chatomon\.check"):
        check(build(bare), what, last)
