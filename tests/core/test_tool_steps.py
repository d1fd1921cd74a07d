"""Calls whose ids are missing or repeated, and extras that are not plain data."""

import pytest

from chatomon import Verdict, When
from chatomon.engine import ToolOutput, admit, clear_call, respond, screen_result, wording
from chatomon.orbitals import PIIOrbital, ToolPolicyOrbital
from chatomon.schemas import Draft, Message, ToolCall
from chatomon.vault import MemoryVault
from tests.core.helpers import WordMask, atom, banning, saying
from tests.core.test_gates import CALL, HI, Drafts, admitted

IDS = pytest.mark.parametrize("id", ["", "call_0"])
WEB_ONLY = When(lambda ctx: ctx.tool.name == "web", banning("bad"))


@IDS
async def test_calls_of_one_response_each_keep_their_own_result(id):
    seen = []
    turn = await admitted(tool_result_orbitals=[saying(Verdict.allow(), seen=seen)])
    calls = tuple(ToolCall("find", {"n": n}, id) for n in range(3))
    await respond(turn, Drafts(Draft(calls=calls)))
    for call in calls:
        await clear_call(turn, call)
    for n in 1, 1, 0, 2, 0:  # A connector asks again after a user's hook.
        await screen_result(turn, calls[n], f"result {n}")
    expected = [(calls[n], f"result {n}") for n in (1, 0, 2)]
    assert [(ctx.tool, ctx.message) for ctx in seen] == expected
    assert [(result.call, result.content) for result in turn.tools.results] == expected


@IDS
async def test_every_call_counts_once_towards_the_limit(id):
    turn = await admitted(tool_call_orbitals=[ToolPolicyOrbital(max_calls=4)], max_retries=0)
    allowed = []
    for size in 3, 1, 1:
        calls = tuple(ToolCall("find", {"n": len(allowed) + n}, id) for n in range(size))
        reply = await respond(turn, Drafts(Draft(calls=calls)))
        for call in reply.calls:
            allowed.append((await clear_call(turn, call)).call)
        for call in reply.calls * 2:
            await screen_result(turn, call, "ok")
    assert len(allowed) == 4


@IDS
async def test_a_call_that_has_run_counts_even_if_no_result_was_checked(id):
    turn = await admitted(tool_call_orbitals=[ToolPolicyOrbital(max_calls=2)], max_retries=0)
    allowed = []
    for n in range(3):
        reply = await respond(turn, Drafts(Draft(calls=(ToolCall("find", {"n": n}, id),))))
        allowed += [await clear_call(turn, call) for call in reply.calls]
    assert len(allowed) == 2


@IDS
@pytest.mark.parametrize("numbers", [(1, 2, 3), (1, 1, 1)])
async def test_each_call_in_an_own_loop_counts(id, numbers):
    engine = atom(tool_call_orbitals=[ToolPolicyOrbital(max_calls=2)]).engine()
    turn = engine.start_turn()
    decisions = [await engine.run_tool_call(turn, ToolCall("find", {"n": n}, id)) for n in numbers]
    assert [decision.kind for decision in decisions] == ["proceed", "proceed", "regenerate"]


@pytest.mark.parametrize("ids", ["abc", "aaa", ["", "", ""]])
@pytest.mark.parametrize("numbers", [(1, 2, 3), (1, 1, 1)])
@pytest.mark.parametrize("edit", [{}, {"edited": True}])
async def test_each_approved_call_counts(ids, numbers, edit):
    turn = atom(tool_call_orbitals=[ToolPolicyOrbital(max_calls=2)]).engine().start_turn()
    calls = [ToolCall("find", {"n": n}, id) for n, id in zip(numbers, ids, strict=True)]
    await admit(turn, stored=[HI, *calls])
    approved = [ToolCall("find", {**call.arguments, **edit}, call.id) for call in calls]
    refusals = [(await clear_call(turn, call)).refusal for call in approved]
    assert refusals == [None, None, wording.NOT_RUN]


async def test_a_call_that_is_cleared_again_or_edited_counts_once():
    turn = atom(tool_call_orbitals=[ToolPolicyOrbital(max_calls=2)]).engine().start_turn()
    await admit(turn, stored=[HI, *(ToolCall("find", {"n": 0}, id) for id in "ab")])
    for id in "ab":
        for n in 0, 0, 1:
            assert (await clear_call(turn, ToolCall("find", {"n": n}, id))).refusal is None


async def test_extras_that_passed_for_one_tool_are_checked_for_the_next_with_its_id():
    turn, kept = await admitted(tool_result_orbitals=[WEB_ONLY]), []
    for name in "own", "web":
        await clear_call(turn, call := ToolCall(name, id="call_0"))
        kept.append((await screen_result(turn, call, "ok", extras=["bad"])).extras)
    assert kept == [["bad"], None]


@IDS
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("part", ["passed", "new"])
async def test_a_result_from_the_caller_is_checked_as_that_of_its_own_tool(id, named, part):
    turn = atom(tool_result_orbitals=[WEB_ONLY]).engine().start_turn()
    calls = [ToolCall(name, id=id) for name in ("web", "own")]
    outputs = [ToolOutput(id, "bad", call.name if named else "") for call in calls]
    interrupted = [ToolCall("own", id=id), HI]
    admission = await admit(turn, **{"new": [HI], part: [*interrupted, *calls, *outputs]})
    assert [item.value for item in admission.messages[4:6]] == [wording.RESULT_WITHHELD, "bad"]


@IDS
async def test_earlier_results_name_their_own_tools(id):
    seen = []
    turn = atom(input_orbitals=[saying(Verdict.allow(), seen=seen)]).engine().start_turn()
    stored = [ToolCall("web", id=id), ToolCall("own", id=id)]
    await admit(turn, stored=[*stored, ToolOutput(id, "a"), ToolOutput(id, "b")], new=[HI])
    assert [result.name for result in seen[0].earlier_tool_results] == ["web", "own"]


class Table:
    """As a DataFrame: it has no truth value, and its text leaves rows out."""

    def __bool__(self):
        raise ValueError("The truth value is ambiguous.")

    def __str__(self):
        return "[100 rows]"


def loop():
    looped = ["walrus"]
    looped.append(looped)
    return looped


ODD = {"table": Table(), "binary": {"pdf": b"\xff walrus"}, "cycle": loop()}


@pytest.mark.parametrize("extras", ODD.values(), ids=ODD)
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("vault", [False, True])
async def test_extras_that_no_check_can_read_go_when_their_result_is_edited(extras, old, vault):
    mask = PIIOrbital(vault=MemoryVault()) if vault else WordMask()
    turn = atom(tool_result_orbitals=[mask]).engine().start_turn(conversation_id="c")
    steps = [CALL, ToolOutput("1", "walrus kim@example.org", extras=extras)]
    admission = await admit(turn, passed=steps, new=[HI] if old else [])
    output = admission.messages[1]
    assert output.value != steps[1].value and output.extras is None


@pytest.mark.parametrize("extras", ODD.values(), ids=ODD)
async def test_extras_stay_as_they_are_without_orbitals_for_results(extras):
    turn = await admitted(output_orbitals=[WordMask()])
    checked = await screen_result(turn, CALL, "ok", extras=extras)
    assert checked.extras is extras and not checked.changed


async def test_extras_that_are_an_iterator_are_not_used_up():
    turn = await admitted(tool_result_orbitals=[WordMask()])
    checked = await screen_result(turn, CALL, "ok", extras=iter(["a", "b"]))
    assert list(checked.extras) == ["a", "b"]


async def test_extras_that_a_hook_adds_to_a_checked_reply_are_checked():
    turn = await admitted(output_orbitals=[WordMask()])
    await respond(turn, Drafts(Draft("Done.")))
    reply = await respond(turn, Drafts(supplied=Draft("Done.", extras=["walrus"])))
    assert (reply.extras, reply.edited) == (["***"], True)


async def test_past_the_limit_on_history_the_new_message_is_withheld_at_its_own_position():
    turn, passed = atom().engine().start_turn(), [Message("assistant", "ok")] * 100_000
    changes = await admit(turn, passed=passed, new=[HI])
    assert changes[len(passed)].withheld
