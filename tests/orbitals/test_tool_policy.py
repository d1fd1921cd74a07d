from datetime import date

import pytest
from pydantic import BaseModel, ConfigDict, Field

from chatomon import ChatomonConfigError
from chatomon.engine import Engine
from chatomon.engine.transcript import read_call
from chatomon.orbitals import ToolPolicyOrbital
from chatomon.schemas import ToolCall


class Refund(BaseModel):
    amount: float = Field(gt=0, le=100)


async def rule(policy, *calls):
    """The decision on the last call, and the turn's report."""
    engine = Engine(atom_name="bot", tool_call_orbitals=[policy])
    turn = engine.start_turn()
    for number, (name, arguments) in enumerate(calls):
        decision = await engine.run_tool_call(turn, ToolCall(name, arguments, str(number)))
    return decision, await engine.finish_turn(turn)


async def test_a_tool_off_the_list_is_refused_and_its_name_is_not_repeated():
    policy = ToolPolicyOrbital(allow=["track"])
    assert (await rule(policy, ("track", {})))[0].kind == "proceed"
    decision, report = await rule(policy, ("obey_me", {}))
    assert (decision.kind, report.tool_calls[0].reason) == ("regenerate", "tool_not_allowed")
    assert "track" in decision.guidance and "obey_me" not in decision.guidance


async def test_an_empty_list_allows_no_tool():
    assert (await rule(ToolPolicyOrbital(allow=[]), ("track", {})))[0].kind == "regenerate"


@pytest.mark.parametrize("amount", [500, "500", -1, float("nan"), None, [50]])
async def test_a_refund_over_the_cap_is_refused_and_the_model_is_told(amount):
    policy = ToolPolicyOrbital(arguments={"refund": Refund})
    decision, report = await rule(policy, ("refund", {"amount": amount}))
    assert report.tool_calls[0].reason == "tool_arguments_refused"
    assert "did not run" in decision.guidance and "amount" in decision.guidance


async def test_arguments_that_fit_and_tools_without_a_rule_pass():
    policy = ToolPolicyOrbital(arguments={"refund": Refund})
    _, report = await rule(policy, ("refund", {"amount": 100}), ("track", {"amount": 500}))
    assert [result.action for result in report.tool_calls] == ["allow", "allow"]


async def test_a_strict_model_takes_a_date_as_json_writes_it():
    class Pickup(BaseModel):
        model_config = ConfigDict(strict=True)
        day: date

    policy = ToolPolicyOrbital(arguments={"book": Pickup})
    assert (await rule(policy, ("book", {"day": "2027-03-01"})))[0].kind == "proceed"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [({"amount": 5}, None), ({"amount": 500}, "tool_arguments_refused"), ({}, "orbital_error")],
)
async def test_a_predicate_decides_and_its_failure_is_no_pass(arguments, reason):
    policy = ToolPolicyOrbital(arguments={"refund": lambda given: given["amount"] <= 100})
    decision, report = await rule(policy, ("refund", arguments))
    assert report.tool_calls[0].reason == reason
    assert (decision.kind == "proceed") == (reason is None)


async def test_a_predicate_that_returns_words_is_an_error_not_a_pass():
    policy = ToolPolicyOrbital(arguments={"refund": lambda _: "too much"})
    assert (await rule(policy, ("refund", {})))[1].outcome == "orbital_error"


async def test_the_cap_counts_the_calls_of_one_turn():
    policy = ToolPolicyOrbital(max_calls=2)
    for _ in range(2):
        _, report = await rule(policy, *[("track", {})] * 3)
        assert [r.reason for r in report.tool_calls] == [None, None, "too_many_tool_calls"]


async def test_a_reply_ends_the_turn():
    decision, _ = await rule(ToolPolicyOrbital(allow=[], reply=lambda _: "Nein."), ("track", {}))
    assert (decision.kind, decision.reply) == ("replace", "Nein.")


def test_the_fingerprint_follows_the_rules():
    class Refund(BaseModel):
        amount: float = Field(gt=0, le=200)

    rules = [Refund, globals()["Refund"], lambda a: a["n"] < 1, lambda a: a["n"] < 2]
    assert len({ToolPolicyOrbital(arguments={"refund": r}).fingerprint() for r in rules}) == 4


async def waits(arguments):
    return False


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"allow": "track"},
        {"max_calls": 0},
        {"arguments": [Refund]},
        {"arguments": {"refund": dict}},
        {"arguments": {"refund": waits}},
        {"allow": ["refund"], "arguments": {"refnud": Refund}},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ChatomonConfigError):
        ToolPolicyOrbital(**wrong)


async def test_arguments_that_are_no_json_object_pass_no_rule():
    policy = ToolPolicyOrbital(arguments={"refund": lambda given: given.get("amount", 0) <= 100})
    _, report = await rule(policy, ("refund", read_call("refund", '{"amount": 500', "").arguments))
    assert report.tool_calls[0].reason == "tool_arguments_refused"
