"""The five calls that connectors make, on neutral items."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from chatomon import ChatomonConfigError, Shadow, Verdict, orbital
from chatomon.engine import (
    Instruction,
    Nucleus,
    Supplied,
    ToolOutput,
    admit,
    clear_call,
    respond,
    screen_result,
    stream,
    wording,
)
from chatomon.engine.transcript import NeutralTranslator
from chatomon.errors import ChatomonError, ToolFailed
from chatomon.orbitals import MessageLengthOrbital, PIIOrbital, ToolPolicyOrbital
from chatomon.schemas import Draft, Message, ToolCall, Usage
from chatomon.vault import MemoryVault
from tests.core.helpers import WordMask, atom, banning, saying

HI = Message("user", "hi")
CALL = ToolCall("find", {"what": "parcel"}, "1")


class Drafts(Nucleus):
    def __init__(self, *drafts, **attributes):
        self.drafts, self.requests = list(drafts), []
        vars(self).update(attributes)

    async def call(self, request):
        self.requests.append(request)
        return self.drafts.pop(0)


async def admitted(**settings):
    turn = atom(**settings).engine().start_turn()
    await admit(turn, new=[HI])
    return turn


class TestEntry:
    @pytest.mark.parametrize("gate", [clear_call, respond])
    async def test_nothing_runs_before_the_input_is_checked(self, gate):
        with pytest.raises(ChatomonError, match="admit"):
            await gate(atom().engine().start_turn(), CALL if gate is clear_call else Drafts())

    async def test_what_follows_the_last_reply_is_new(self):
        seen = []
        turn = atom(input_orbitals=[saying(Verdict.allow(), seen=seen)]).engine().start_turn()
        passed = [Message("user", "old"), Message("assistant", "ok"), Message("user", "a"), HI]
        admission = await admit(turn, passed=passed)
        assert (admission.first_new, admission.messages) == (2, passed)
        assert [ctx.replayed for ctx in seen] == [True, False, False]

    async def test_a_resume_tells_its_own_steps_from_those_of_earlier_turns(self):
        seen = []
        turn = atom(output_orbitals=[saying(Verdict.allow(), seen=seen)]).engine().start_turn()
        waiting = ToolCall("pay", id="2")
        stored = [HI, CALL, ToolOutput("1", "old"), HI, CALL, waiting, ToolOutput("1", {"n": 1})]
        await admit(turn, stored=stored, new=[ToolOutput("2", "paid")])
        await respond(turn, Drafts(Draft("Done.")))
        assert [(r.name, r.content) for r in seen[0].tool_results] == [
            ("find", '{"n": 1}'),
            ("pay", "paid"),
        ]
        assert [r.content for r in seen[0].earlier_tool_results] == ["old"]

    async def test_only_instructions_that_a_client_wrote_are_checked(self):
        seen = []
        chain = [saying(Verdict.allow(), seen=seen), banning("bad")]
        turn = atom(input_orbitals=chain).engine().start_turn()
        new = [Instruction("Not bad."), Instruction("Be bad.", trusted=False), HI]
        texts = [item.text for item in (await admit(turn, new=new)).messages[:2]]
        assert texts == ["Not bad.", wording.PLACEHOLDER]
        assert (seen[0].instructions, turn.has_ended()) == ("Not bad.", False)

    def test_a_call_without_a_result_gets_a_notice_though_its_id_was_used_before(self):
        notices = NeutralTranslator().open_calls([CALL, ToolOutput("1", "ok"), CALL, HI])
        assert notices == {2: [ToolOutput("1", wording.INTERRUPTED, "find")]}


class Source(BaseModel):
    title: str
    page: int


@dataclass
class Artifact:
    sources: list[Source]


class TestResults:
    async def test_a_result_is_checked_once_and_a_hooks_change_replaces_it(self):
        seen = []
        turn = await admitted(tool_result_orbitals=[saying(Verdict.allow(), seen=seen), WordMask()])
        await clear_call(turn, CALL)
        for text, changed in ("walrus", True), ("***", False), ("walrus", True), ("seal", False):
            assert (await screen_result(turn, ToolCall("", id="1"), text)).changed == changed
        assert [(ctx.message, ctx.tool) for ctx in seen] == [("walrus", CALL), ("seal", CALL)]
        assert [result.content for result in turn.tools.results] == ["seal"]

    async def test_each_run_of_a_tool_counts_though_the_provider_repeats_its_id(self):
        turn = await admitted(tool_result_orbitals=[WordMask()])
        for _ in range(2):
            await respond(turn, Drafts(Draft(calls=(CALL,))))
            await screen_result(turn, CALL, "same")
        assert len(turn.tools.results) == 2

    async def test_media_and_extras_go_with_a_withheld_result_and_stay_with_an_edited_one(self):
        turn = await admitted(tool_result_orbitals=[WordMask(), banning("bad")])
        extras = Artifact([Source(title="A walrus", page=3), Source(title="Seals", page=4)])
        kept = await screen_result(turn, CALL, "walrus", media=["png"], extras=extras)
        gone = await screen_result(turn, CALL, "bad", media=["png"], extras=extras)
        assert kept.extras == Artifact([Source(title="A ***", page=3), extras.sources[1]])
        assert (kept.media, gone.media, gone.extras, gone.withheld) == (["png"], (), None, True)

    async def test_blocked_extras_are_dropped_and_the_result_stands(self):
        turn = await admitted(tool_result_orbitals=[banning("bad", Verdict.block("No."))])
        checked = await screen_result(turn, CALL, "fine", extras={"raw": "bad"})
        assert (checked.value, checked.extras, checked.changed) == ("fine", None, True)
        assert not turn.has_ended()

    @pytest.mark.parametrize("place", ["message", "cause", "note", "attribute", "group"])
    async def test_an_exception_with_masked_text_reaches_only_the_caller(self, place):
        error = LookupError("No walrus." if place == "message" else "Failed.")
        if place == "cause":
            error.__cause__ = KeyError("walrus")
        elif place == "note":
            error.add_note("walrus")
        elif place == "attribute":
            error.row = "walrus"
        elif place == "group":
            error = ExceptionGroup("Failed.", [KeyError("walrus")])
        turn = await admitted(tool_result_orbitals=[WordMask()])
        with pytest.raises(type(error)) as raised:
            async with turn:
                stand_in = (await screen_result(turn, CALL, error)).value
                raise stand_in
        assert isinstance(stand_in, ToolFailed)
        assert "walrus" not in repr((stand_in, vars(stand_in), stand_in.__cause__))
        assert (raised.value, turn.report().error_type) == (error, type(error).__name__)

    async def test_a_run_whose_error_a_user_reads_keeps_the_stand_in(self):
        turn = await admitted(tool_result_orbitals=[WordMask()])
        turn.keep_errors_checked()
        with pytest.raises(ToolFailed, match=r"KeyError: '\*\*\*'"):
            async with turn:
                raise (await screen_result(turn, CALL, KeyError("walrus"))).value

    async def test_a_harmless_exception_stays_as_it_is(self):
        turn, error = await admitted(tool_result_orbitals=[WordMask()]), KeyError("seal")
        assert (await screen_result(turn, CALL, error)).value is error

    async def test_an_ending_cancels_a_pause_or_else_is_found_by_the_resume(self):
        engine = atom(tool_result_orbitals=[banning("bad", Verdict.block("No."))]).engine()
        turn, waiting = engine.start_turn(), ToolCall("pay", id="2")
        await admit(turn, new=[HI])
        assert turn.instead_of_pause([waiting]) == []
        checked = await screen_result(turn, CALL, "bad")
        assert turn.instead_of_pause([waiting]) == [ToolOutput("2", wording.NOT_RUN, "pay")]

        resume = engine.start_turn()
        result = ToolOutput("1", checked.value, metadata=checked.metadata)
        await admit(resume, stored=[HI, CALL, waiting, result])
        assert (await clear_call(resume, waiting)).refusal == wording.NOT_RUN
        assert (await respond(resume, Drafts())).text == "No."


class TestReplies:
    async def test_a_reply_that_has_left_the_gate_is_not_checked_again(self):
        seen = []
        turn = await admitted(output_orbitals=[saying(Verdict.allow(), seen=seen), WordMask()])
        await respond(turn, Drafts(Draft("A walrus.")))
        assert not (await respond(turn, Supplied("A ***."))).edited
        assert (await respond(turn, Supplied({"a": "walrus"}))).value == {"a": "***"}
        assert len(seen) == 2

    async def test_only_a_final_reply_carries_the_outcome(self):
        turn = await admitted(output_orbitals=[banning("bad")])
        assert (await respond(turn, Drafts(Draft(calls=(CALL,))))).metadata == {}
        reply = await respond(turn, Drafts(Draft("bad")))
        assert reply.metadata == {"chatomon": {"outcome": "blocked", "turn_id": turn.id}}

    @pytest.mark.parametrize(("thought", "kept"), [("Look it up first.", True), ("walrus", False)])
    async def test_reasoning_beside_a_call_stays_only_if_it_passes_unchanged(self, thought, kept):
        turn = await admitted(output_orbitals=[MessageLengthOrbital(max_words=2), WordMask()])
        reply = await respond(turn, Drafts(Draft(calls=(CALL,), reasoning=thought)))
        assert (reply.calls, reply.reasoning) == ((CALL,), kept)

    async def test_guidance_and_rewrites_only_add_messages(self):
        turn = await admitted(
            input_orbitals=[saying(Verdict.allow("Be brief."))],
            output_orbitals=[banning("bad", Verdict.block(guidance="Be good."))],
        )
        await respond(turn, nucleus := Drafts(Draft("bad"), Draft("good")))
        first, second = (request.messages for request in nucleus.requests)
        assert "Be brief." in first[0].content and "Be good." in second[-1].content
        assert second[:1] == first
        assert nucleus.requests[1].instruct("Help.") == "Help."

    @pytest.mark.parametrize(
        ("said", "shown"),
        [("No walrus.", "No ***."), ("", wording.REFUSAL), ("bad", wording.REFUSAL)],
    )
    async def test_a_providers_refusal_is_not_asked_again(self, said, shown):
        rewrite = banning("bad", Verdict.block(guidance="Again."))
        async with await admitted(output_orbitals=[WordMask(), rewrite]) as turn:
            reply = await respond(turn, Drafts(Draft(said, refused=True)))
        report = turn.report()
        assert (reply.text, report.outcome) == (shown, "blocked")
        assert report.output[-1].reason == "provider_refusal"

    async def test_a_provider_that_keeps_the_history_is_sent_no_draft_or_guidance(self):
        options = {"extra_body": {"conversation": "conv_1"}}
        with pytest.raises(ChatomonConfigError, match="'conversation'"):
            (await admitted(output_orbitals=[WordMask()])).use_provider_history(options)
        turn = await admitted(input_orbitals=[saying(Verdict.allow("Be brief."))])
        turn.use_provider_history(options)
        with pytest.raises(ChatomonConfigError, match="'conversation'"):
            await respond(turn, Drafts())


@pytest.mark.parametrize(
    ("rule", "has_other_tools", "error"),
    [
        ("refunds", True, "Did you mean 'refund'"),
        ("Refund", True, "Did you mean 'refund'"),
        ("refnud", True, "Did you mean 'refund'"),
        ("getOrder", True, "Did you mean 'get_order'"),
        ("pay_back", False, "Its tools"),
        ("set_order", True, None),
        ("refund", False, None),
    ],
)
async def test_a_rule_for_a_tool_that_does_not_exist_is_an_error(rule, has_other_tools, error):
    turn = await admitted(tool_call_orbitals=[ToolPolicyOrbital(arguments={rule: lambda _: True})])
    nucleus = Drafts(Draft("ok"), tool_names=["refund", "get_order"])
    nucleus.has_other_tools = has_other_tools
    if error is None:
        assert (await respond(turn, nucleus)).text == "ok"
    else:
        with pytest.raises(ChatomonConfigError, match=error):
            await respond(turn, nucleus)


class TestASuppliedDraftWithNoModelBehindIt:
    async def test_it_is_accepted_with_its_calls(self):
        turn = await admitted(tool_call_orbitals=[banning("bad")])
        reply = await respond(turn, Drafts(supplied=Draft(calls=(CALL,)), can_call=False))
        assert reply.calls == (CALL,)

    @pytest.mark.parametrize("side", ["input", "tool_call", "output"])
    async def test_a_verdict_that_asks_for_a_model_call_ends_the_turn(self, side):
        turn = await admitted(**{f"{side}_orbitals": [saying(Verdict.block(guidance="No."))]})
        draft = Draft(calls=(CALL,)) if side == "tool_call" else Draft("Cached.")
        nucleus = Drafts(supplied=draft, can_call=False)
        reply = await respond(turn, nucleus)
        assert (reply.text, reply.calls, nucleus.requests) == (wording.REFUSAL, (), [])
        assert reply.metadata["chatomon"]["outcome"] == "fallback_refusal"


async def test_results_may_change_under_a_vault_but_not_under_a_shadow():
    shadowed = await admitted(tool_result_orbitals=[Shadow(PIIOrbital())])
    with_vault = await admitted(input_orbitals=[PIIOrbital(vault=MemoryVault())])
    assert (shadowed.may_change_results(), with_vault.may_change_results()) == (False, True)


@pytest.mark.parametrize("code", ["content_filter", "rate_limit"])
async def test_only_the_exception_of_a_content_filter_is_a_refusal(code):
    class Failing(Nucleus):
        async def call(self, request):
            raise RuntimeError("The request failed.") from type("E", (Exception,), {"code": code})()

    async def streamed(turn, nucleus):
        return [piece async for piece in stream(turn, nucleus)][-1]

    for gate in (respond, streamed):
        if code == "content_filter":
            assert (await gate(await admitted(), Failing())).text == wording.REFUSAL
        else:
            with pytest.raises(RuntimeError):
                await gate(await admitted(), Failing())


@pytest.mark.parametrize(
    ("reasons", "is_required", "truncated", "refused"),
    [
        (["end_turn"], True, False, False),
        ([None, "MAX_TOKENS"], False, True, False),
        (["model_context_window_exceeded"], False, True, False),
        (["guardrail_intervened"], False, False, True),
        (["IMAGE_PROHIBITED_CONTENT"], False, False, True),
        ([None], True, True, False),
        ([None], False, False, False),
    ],
)
def test_a_providers_stop_reason_marks_the_draft(reasons, is_required, truncated, refused):
    draft = Draft("Hi").with_stop_reason(*reasons, is_required=is_required)
    assert draft == Draft("Hi", truncated=truncated, refused=refused)


@pytest.mark.parametrize(
    ("reasoning", "beside_calls", "is_kept"),
    [("Look first", True, True), ("A walrus", True, False), ("Look first", False, False)],
)
async def test_supplied_reasoning_stays_only_beside_calls_and_if_it_passes(
    reasoning, beside_calls, is_kept
):
    turn = await admitted(output_orbitals=[banning("walrus")])
    reply = await respond(turn, Supplied("Hi", beside_calls=beside_calls, reasoning=reasoning))
    assert (reply.text, reply.reasoning) == ("Hi", is_kept)


async def test_what_a_hook_adds_beside_an_accepted_text_is_checked():
    turn = await admitted(output_orbitals=[banning("walrus")])
    await respond(turn, Drafts(Draft("Hi")))
    added = Draft("Hi", reasoning="A walrus", extras=["A walrus"])
    reply = await respond(turn, Drafts(supplied=added))
    assert (reply.text, reply.reasoning, reply.extras) == ("Hi", False, None)


@pytest.mark.parametrize(
    ("draft", "noted"),
    [
        (Draft("Hi"), None),
        (Draft("Hi", cites=True), ["citations"]),
        (Draft("Hi", hosted_tools=("search",), cites=True), ["search"]),
    ],
)
async def test_a_reply_that_only_cites_counts_as_a_hosted_tool(draft, noted):
    reply = await respond(await admitted(), Drafts(draft))
    assert reply.metadata.get(reply.HOSTED_KEY) == noted


class TestNotes:
    async def test_a_note_is_masked_once_and_is_no_reply(self):
        note, masked, seen = "a walrus", "a ***", []
        chain = [WordMask(), saying(Verdict.allow(), seen=seen)]
        turn = await admitted(output_orbitals=chain, capture_content="full")
        for given in note, masked:
            assert (await respond(turn, Supplied(given, is_note=True))).value == masked
        assert [ctx.part for ctx in seen] == ["note"]
        assert not turn.has_checked(masked)
        await turn.close()
        assert turn.report().reply is None

    @pytest.mark.parametrize(("verdict", "ends"), [(Verdict.block(), False), (OSError(), True)])
    async def test_a_note_beside_calls_is_only_dropped_unless_its_check_fails(self, verdict, ends):
        turn = await admitted(output_orbitals=[saying(verdict)])
        reply = await respond(turn, Supplied("A plan.", is_note=True, beside_calls=True))
        assert (reply.text, turn.has_ended()) == ("", ends)

    async def test_a_blocked_note_ends_the_turn_and_later_notes_are_still_checked(self):
        turn = await admitted(output_orbitals=[banning("bad"), WordMask()])
        blocked = await respond(turn, Supplied("bad", is_note=True))
        assert (blocked.draft, blocked.text, turn.has_ended()) == (None, "", True)
        assert (await respond(turn, Supplied("a walrus", is_note=True))).value == "a ***"


async def test_a_draft_that_cannot_be_rewritten_ends_the_turn():
    turn = await admitted(output_orbitals=[banning("bad", Verdict.block(guidance="Again."))])
    reply = await respond(turn, Nucleus.out_of_reach(Draft("bad")))
    assert reply.text == wording.REFUSAL


class TestEditedExtras:
    EXTRAS = {"citations": [{"title": "a walrus", "page": 1}]}  # noqa: RUF012

    @pytest.fixture(
        params=[
            (lambda text: f"{text} Sent by a bot.", None),
            (lambda text: '{"citations": "none"}', None),
            (lambda text: '{"citations": [{"page": "one"}]}', {"citations": [{"page": "one"}]}),
        ],
        ids=["no JSON", "another structure", "fewer members"],
    )
    def case(self, request):
        edit, kept = request.param

        async def editor(ctx):
            return Verdict.edit(edit(ctx.message)) if ctx.part == "extras" else Verdict.allow()

        return orbital(editor), kept

    async def test_of_a_reply(self, case):
        turn = await admitted(output_orbitals=[case[0]])
        assert (await respond(turn, Drafts(Draft("Hi", extras=self.EXTRAS)))).extras == case[1]

    async def test_of_a_result(self, case):
        turn = await admitted(tool_result_orbitals=[case[0]])
        assert (await screen_result(turn, CALL, "ok", extras=self.EXTRAS)).extras == case[1]

    async def test_of_an_old_result(self, case):
        turn = atom(tool_result_orbitals=[case[0]]).engine().start_turn()
        passed = [HI, CALL, ToolOutput("1", "ok", extras=self.EXTRAS)]
        assert (await admit(turn, passed=passed, new=[HI])).messages[2].extras == case[1]


@pytest.mark.parametrize(
    ("ending", "shown", "decided_by"),
    [
        (["Call us.", "blocked", "ban"], "Call us.", "ban"),
        (["Call us.", "blocked", "Any text of the caller's"], "Call us.", "chatomon"),
        (["A walrus.", "orbital_response", "ban"], "A ***.", "ban"),
        (["Something bad.", "orbital_response", "word_mask"], wording.REFUSAL, "ban"),
    ],
)
async def test_an_ending_in_the_callers_history_is_checked(ending, shown, decided_by):
    turn = atom(output_orbitals=[banning("bad"), WordMask()]).engine().start_turn()
    waiting = ToolCall("find", {}, "2")
    ended = ToolOutput("1", wording.RESULT_WITHHELD, metadata={"chatomon_ending": ending})
    async with turn:
        await admit(turn, passed=[HI, CALL, waiting, ended], new=[None])
        assert (await clear_call(turn, waiting)).refusal
        assert (await respond(turn, Drafts())).text == shown
    assert turn.report().decided_by == decided_by


async def test_checks_that_share_a_context_each_get_their_own_annotations_and_tokens():
    seen = []

    class Answering:
        async def ask(self, question):
            return Draft("Yes", usage=Usage(len(question.prompt), 0))

    def asking(name):
        async def check(ctx):
            seen.append(list(ctx.annotations))
            await ctx.ask(name)
            return Verdict.allow()

        return orbital(check, name=name)

    engine = atom(input_orbitals=list(map(asking, ["a", "bb", "ccc"]))).engine()
    await admit(turn := engine.start_turn(model=Answering()), new=[HI])
    assert seen == [[], ["a"], ["a", "bb"]]
    assert [result.usage.total_tokens for result in (await engine.finish_turn(turn)).input] == [
        1,
        2,
        3,
    ]
