import json

import pytest

from chatomon import Atom, BySentence, ChatomonConfigError, Verdict, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import JudgeOrbital, PIIOrbital, TurnLimitOrbital
from chatomon.orbitals.judge import GROUNDING
from chatomon.schemas import Message
from chatomon.testing import Call, Rehearsal, Response, check
from chatomon.vault import SQLiteVault
from tests.core.helpers import Model, WordMask, atom, banning, saying

elsewhere = FunctionConnector(lambda prompt: "from elsewhere")


@orbital(calls_model=True)
async def asks(ctx):
    return Verdict.respond(await ctx.ask("Well?", connector=elsewhere))


def test_check_gives_the_verdict_and_lets_errors_through():
    assert check(WordMask(), "a walrus").text == "a ***"
    assert check(WordMask(), Call("f", {"a": "walrus"})).text == '{"a": "***"}'
    assert check(WordMask(), Call("f", result="walrus"), side="tool_result").text == "***"
    with pytest.raises(KeyError):
        check(saying(KeyError()), "hi")


def test_a_rehearsal_keeps_the_conversation_and_touches_neither_model_nor_sink():
    model, reports = Model(), []
    chain = [TurnLimitOrbital(max_turns=1), WordMask()]
    talk = Rehearsal(atom(model, input_orbitals=chain, on_turn=reports.append))
    talk.send("a walrus", Call("f", result=lambda: 1), "Hello.").expect(
        "answered", stored="a ***", reply="Hello.", tools_run=["f"]
    )
    talk.send("again").expect("orbital_response", decided_by="turn_limit")
    assert talk.history[:2] == [Message("user", "a ***"), Message("assistant", "Hello.")]
    assert model.prompts == reports == []


def test_a_test_has_a_vault_of_its_own_and_leaves_the_real_one_alone(tmp_path):
    vault, sent_to = SQLiteVault(tmp_path / "vault.db"), []
    pii = PIIOrbital(vault=vault)
    guarded = atom(input_orbitals=[pii])
    real = guarded.build().run_sync("lee@example.net", conversation_id="1").messages[0].content

    @vault.reveal
    def send(to):
        sent_to.append(to)

    rehearsal = Rehearsal(guarded, conversation_id="1")
    masked = rehearsal.send("kim@example.org", "Noted.").stored
    calls = [Call("send", {"to": placeholder}, result=send) for placeholder in (masked, real)]
    rehearsal.send("Write to both.", *calls, "Done.")
    assert sent_to == ["kim@example.org"]
    assert check(pii, "ana@example.com", conversation_id="1").text.startswith("[EMAIL_")
    assert list(vault.get("conversation:1").values()) == ["lee@example.net"]


def test_a_tools_result_can_be_the_reply():
    played = Rehearsal(atom(output_orbitals=[WordMask()])).send(
        "hi", Call("f", result="a walrus", is_reply=True)
    )
    played.expect("answered", reply="a ***", tools_run=["f"])


def test_only_a_streamed_draft_is_cut_short_by_sentence():
    reject = BySentence(banning("bad", Verdict.block(guidance="Be good.")))
    talk, draft = Rehearsal(atom(output_orbitals=[reject], refusal="No.")), "Fine. So bad. More."
    talk.send("hi", draft, "Good.").expect("answered", reply="Good.")
    talk.send("hi", Response(draft, streamed=True)).expect("blocked", reply="Fine. No.")


def test_a_value_counts_as_masked_only_if_it_came_and_did_not_leave():
    rehearsal = Rehearsal(atom(tool_result_orbitals=[WordMask()]))
    played = rehearsal.send("a walrus", Call("f", result="a walrus and a seal"), "Done.")
    played.expect(masked={"tool_result": ["walrus"]})
    for masked in ({"tool_result": ["seal"]}, {"tool_result": ["orca"]}, {"input": ["walrus"]}):
        with pytest.raises(AssertionError, match="to be masked"):
            played.expect(masked=masked)


def test_each_waiting_call_can_have_its_own_decision():
    rehearsal = Rehearsal(atom())
    rehearsal.send("Go", Response(calls=[Call(name, needs_approval=True) for name in "fg"]))
    with pytest.raises(ChatomonConfigError, match="one decision for each call"):
        rehearsal.resume("Done.", approved=[True])
    rehearsal.resume("Done.", approved=[False, True]).expect(tools_run=["g"])


def test_a_failed_expectation_prints_the_trail():
    reject = banning("bad", Verdict.block(guidance="Be good.", reason="rude"))
    played = Rehearsal(atom(output_orbitals=[reject])).send("hi", "bad", "good")
    with pytest.raises(AssertionError) as failure:
        played.expect("blocked", attempts=2)
    assert str(failure.value).splitlines() == [
        "Expected outcome to be 'blocked', but it is 'answered'.",
        "",
        "bot: answered",
        "  model   attempt 1         'bad'",
        "  output  ban        block  rude, guidance 'Be good.'",
        "  model   attempt 2         'good'",
        "  output  ban        allow",
        "  reply: 'good'",
    ]


def test_a_script_that_runs_out_fails_the_test():
    with pytest.raises(AssertionError, match="no draft is left"):
        Rehearsal(atom()).send("hi")
    with pytest.raises(AssertionError, match="'asks' asked a model"):
        Rehearsal(atom(input_orbitals=[asks])).send("hi", "ok")


def test_only_a_live_rehearsal_reaches_a_judges_own_model():
    guarded = Atom(name="bot", connector=FunctionConnector(str), input_orbitals=[asks])
    Rehearsal(guarded).send("hi", answers={"asks": ["scripted"]}).expect(reply="scripted")
    Rehearsal(guarded, live=True).send("hi").expect(reply="from elsewhere")


@pytest.mark.parametrize("answers", ["Yes", {"asks": "Yes"}, {"asks": {"verdict": "allow"}}])
def test_an_answer_that_is_not_in_a_list_is_refused(answers):
    with pytest.raises(TypeError, match="list of answers"):
        check(asks, "hi", answers=answers)


def test_the_marker_skips_a_test_unless_it_is_asked_for(pytester):
    pytester.makepyfile("import pytest\n@pytest.mark.calls_model\ndef test_it(): assert 1 + 1 == 2")
    pytester.runpytest_subprocess("--strict-markers").assert_outcomes(skipped=1)
    pytester.runpytest_subprocess("--call-models").assert_outcomes(passed=1)


def test_a_grounding_judge_is_shown_what_a_tool_gave_in_an_earlier_turn():
    def judge(prompt):
        evidence = json.loads(prompt[-1].content)["tool_results"]
        return json.dumps({"verdict": "allow" if "$500" in str(evidence) else "block"})

    grounding = JudgeOrbital(GROUNDING, tool_results=True, connector=FunctionConnector(judge))
    rehearsal = Rehearsal(atom(output_orbitals=[grounding]), live=True)
    rehearsal.send("My deductible?", Call("search", result="It is $500."), "It is $500.")
    rehearsal.send("Sorry, how much?", "It is $500.").expect("answered", attempts=1)
