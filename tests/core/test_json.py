"""Edits of typed output and of tool arguments."""

import pytest
from pydantic import BaseModel, Field

from chatomon import Verdict
from chatomon.engine import wording
from chatomon.orbitals import ToolPolicyOrbital
from chatomon.schemas import ToolCall
from chatomon.testing import Call, Rehearsal, Response
from tests.core.helpers import WordMask, atom, banning, saying


class Order(BaseModel):
    id: int
    note: str = Field(max_length=10)


ORDER = '{"id": 1, "note": "walrus"}'


@pytest.mark.parametrize("draft", [ORDER, Response(output=ORDER), ORDER.replace("w", "\\u0077")])
def test_a_mask_changes_values(draft):
    talk = Rehearsal(atom(output_orbitals=[WordMask()]), typed=Order)
    talk.send("hi", draft).expect("answered", reply='{"id": 1, "note": "***"}')


@pytest.mark.parametrize(
    ("edit", "typed"),
    [
        ("not json", Order),
        ('{"id": 1, "note": "far too long for it"}', Order),
        ('{"id": "one", "note": ""}', True),
        ('{"id": 1}', True),
    ],
)
def test_an_edit_that_does_not_fit_acts_as_a_block(edit, typed):
    played = Rehearsal(atom(output_orbitals=[saying(Verdict.edit(edit))]), typed=typed).send(
        "hi", ORDER
    )
    played.expect("blocked", reply=wording.REFUSAL)
    assert played.report.output[0].reason == "edit_does_not_fit"


def test_arguments_that_do_not_fit_reject_the_draft():
    talk = Rehearsal(atom(tool_call_orbitals=[saying(Verdict.edit("[]"))]))
    talk.send("hi", Call("f", {"a": 1}), "Sorry.").expect("answered", attempts=2, tools_run=[])


def test_escapes_in_a_tool_result_hide_nothing():
    talk = Rehearsal(atom(tool_result_orbitals=[banning("wälrus")]))
    played = talk.send("hi", Call("f", result='{"a": "w\\u00e4lrus"}'), "ok")
    played.expect(verdicts=[("tool_result", "ban", "block")])


def test_a_tool_call_orbital_knows_the_turns_other_calls():
    seen = []
    talk = Rehearsal(atom(tool_call_orbitals=[saying(Verdict.allow(), seen=seen)]))
    talk.send("hi", Response(calls=[Call("a"), Call("b")]), Call("c", needs_approval=True))
    talk.resume(Call("d"), "done").expect("answered", tools_run=["c", "d"])
    others = [(ctx.tool.name, "".join(call.name for call in ctx.tool_calls)) for ctx in seen]
    assert others == [("a", ""), ("b", "a"), ("c", "ab"), ("c", "ab"), ("d", "abc")]


def test_later_orbitals_see_edited_arguments():
    raises = saying(Verdict.edit('{"amount": 500}'))
    cap = ToolPolicyOrbital(arguments={"refund": lambda arguments: arguments["amount"] <= 100})
    talk = Rehearsal(atom(tool_call_orbitals=[raises, cap]))
    talk.send("hi", Call("refund", {"amount": 5}), "Sorry.").expect(tools_run=[])


@pytest.mark.parametrize("result", [b"walrus", {"body": b"walrus"}, '{"n":"walrus","n":"a\\nb"}'])
def test_no_form_of_result_hides_its_text(result):
    played = Rehearsal(atom(tool_result_orbitals=[banning("walrus")])).send(
        "hi", Call("f", result=result), "ok"
    )
    played.expect(verdicts=[("tool_result", "ban", "block")])


async def test_binary_and_lazy_results_reach_the_model_whole():
    engine = atom(tool_result_orbitals=[banning("walrus")]).engine()
    for result, read in (b"\xff\x00", b"\xff\x00"), (iter("ab"), ["a", "b"]):
        decision = await engine.run_tool_result(engine.start_turn(), ToolCall("f"), result)
        assert decision.result == read
