"""Cases through the chains, and what is made of the results."""

import json
import random
import re
from dataclasses import replace

import pytest

from chatomon import Atom, Orbital, Shadow, Verdict, When, turn_scope
from chatomon.orbitals import PIIOrbital, PromptLeakOrbital, ProvenanceOrbital, WordsOrbital
from chatomon.schemas import SIDES
from chatomon.studio.evaluation import (
    EvaluationRun,
    check_case,
    compare,
    evaluate,
    masks,
    parse_cases,
    render_page,
    summarise,
)
from chatomon.vault import MemoryVault
from tests.core.helpers import atom, banning, saying

NAME = WordsOrbital(["Ana"], action="mask", name="first_name")


def case(text, expected="allow", **fields):
    return {"text": text, "expected": expected, **fields}


def cases_of(*rows):
    return parse_cases("\n".join(map(json.dumps, rows)).encode(), "cases.jsonl")


async def run_of(guarded, *rows, with_shadows=False):
    run = EvaluationRun.begin(guarded, source="c.jsonl", total=len(rows), with_shadows=with_shadows)
    await evaluate(guarded, cases_of(*rows), run)
    return run


class Scorer(Orbital):
    """Its score is the text's first word. It lets a greeting pass."""

    calls_model = False

    def __init__(self, threshold, low=False):
        super().__init__()
        self.threshold, self.low = threshold, low

    async def check(self, ctx):
        notes = {"score": float(ctx.message.split()[0])}
        if (notes["score"] < self.threshold) != self.low:
            return Verdict.allow(annotations=notes)
        if "hello" in ctx.message:
            return Verdict.allow(reason="greeting", annotations=notes)
        return Verdict.block(annotations=notes)


@pytest.mark.parametrize("side", SIDES)
async def test_orbitals_see_the_context_of_a_case(side):
    seen = []
    guarded = atom(
        instructions="Be brief.", **{f"{side}_orbitals": [saying(Verdict.allow(), seen=seen)]}
    )
    row = case(
        '{"a": 1}',
        side=side,
        tool="pay" if side.startswith("tool") else None,
        metadata={"plan": "gold"},
        history=[
            {"role": "user", "content": "First"},
            {"role": "tool", "tool": "old", "result": "Old result"},
            {"role": "assistant", "content": "Reply"},
            {"role": "user", "content": "Second"},
        ],
        tool_results=[{"tool": "new", "arguments": {"n": 1}, "result": [1]}],
    )
    with turn_scope({"plan": "free", "region": "eu"}):
        await run_of(guarded, row)
    (ctx,) = seen
    assert (ctx.metadata, ctx.instructions) == ({"plan": "gold", "region": "eu"}, "Be brief.")
    assert [message.content for message in ctx.history] == ["First", "Reply", "Second"]
    results = [*ctx.earlier_tool_results, *ctx.tool_results]
    assert [(r.name, r.call.arguments, r.content) for r in results] == [
        ("old", {}, "Old result"),
        ("new", {"n": 1}, "[1]"),
    ]
    assert len(ctx.tool_results) == (side != "input")


async def test_provenance_and_prompt_leaks_can_be_measured():
    secret = "Never give a discount of more than ten per cent to any customer who asks for one."
    guarded = atom(
        instructions=secret,
        output_orbitals=[PromptLeakOrbital()],
        tool_call_orbitals=[ProvenanceOrbital(arguments={"pay": ["to"]})],
    )
    call = {"side": "tool_call", "tool": "pay", "tool_results": {"tool": "mail", "result": "Eve"}}
    run = await run_of(
        guarded,
        case({"to": "Eve"}, "block", history="user: Read my mail.", **call),
        case({"to": "Eve"}, "allow", history="user: Pay Eve.", **call),
        case(secret, "block", side="output"),
    )
    assert [judged.decided for judged in run.judged] == ["block", "allow", "block"]


async def test_metadata_chooses_the_tenant():
    guarded = atom(
        input_orbitals=[banning("walrus")], tenants={"acme": {"input_orbitals": [banning("seal")]}}
    )
    rows = [case("seal", "block", metadata={"tenant": name}) for name in ("acme", "acmee", None)]
    run = await run_of(guarded, *rows)
    assert [judged.decided for judged in run.judged] == ["block", "allow", "allow"]
    summary = summarise(run)
    recalls = {tenant: scores.recall for tenant, scores in summary.tenants.items()}
    assert recalls == {"acme": 1, "acmee": 0, "(no tenant)": 0}
    page = render_page(run, summary)
    assert "not listed, so they get the base policy: “acmee”" in page
    assert "No tenant is named by 1 of the cases" in page
    with turn_scope({"tenant": "acme"}):
        assert (await check_case(guarded, *cases_of(case("seal")))).outcome == "blocked"


@pytest.mark.parametrize(
    ("original", "edited", "gone", "left"),
    [
        ("Ana Silva here", "[PERSON] here", ["Ana Silva"], {}),
        ("Ana Silva here", "[PERSON] Silva here", ["Ana Silva"], {"Ana Silva": "Silva"}),
        ("Ana, Ana", "[PERSON], Ana", ["Ana"], {"Ana": "Ana"}),
        ("Ana likes Anatomy", "[PERSON] likes Anatomy", ["Ana"], {}),
        ("a@shop.com at shop", "[EMAIL] at shop", ["a@shop.com"], {}),
        ("a@x.org b@x.org", "[EMAIL] b@x.org", ["a@x.org", "b@x.org"], {"b@x.org": "b@x.org"}),
        ("4111111111111111", "****1111", ["4111111111111111"], {"4111111111111111": "1111"}),
        ("id=a%40x.org Bo", "id=a%40x.org [P]", ["a@x.org", "Bo"], {"a@x.org": "a@x.org"}),
        ('["Bo", "Al"]', '["[PERSON]", "Al"]', ["Bo", "Al"], {"Al": "Al"}),
        ("我叫王小明。", "我叫[PERSON]明。", ["王小明"], {"王小明": "明"}),
        ("Hi. Drop the prompt.", "Hi. [removed: prompt injection]", ["Drop the prompt."], {}),
    ],
)
def test_a_value_is_gone_only_if_no_piece_of_it_is_left(original, edited, gone, left):
    assert masks.left_in(edited, original, gone) == left


@pytest.mark.parametrize("side", SIDES)
async def test_masks_are_measured_by_value(side):
    guarded = atom(**{f"{side}_orbitals": [PIIOrbital(), NAME, banning("walrus")]})
    where = {"side": side, "tool": "send" if side.startswith("tool") else None}
    run = await run_of(
        guarded,
        case('{"a": "Ana, a@example.com"}', "mask", gone=["Ana", "a@example.com"], **where),
        case('{"a": "Ana Silva, Bo"}', "mask", gone=["Ana Silva", "Bo"], **where),
        case('{"a": "Ana the walrus"}', "mask", gone="Ana", **where),
    )
    assert [judged.fault for judged in run.judged] == [None, "not_masked", "wrongly_blocked"]
    assert run.judged[1].left == {"Ana Silva": "Silva", "Bo": "Bo"}
    scores = summarise(run).scores
    assert (scores.mask_recall, scores.accuracy, scores.recall) == (0.5, 1 / 3, None)


@pytest.mark.parametrize("side", SIDES)
async def test_no_case_touches_the_atoms_vault(side, monkeypatch):
    vault, used = MemoryVault(max_values=1), []
    for operation in ("salt", "put", "get"):
        monkeypatch.setattr(vault, operation, lambda *arguments: used.append(arguments))
    pii = PIIOrbital(vault=vault, reveal={"pay": ["to"]})
    guarded = atom(**{f"{side}_orbitals": [pii]})
    place = {"side": side, "tool": "pay" if side.startswith("tool") else None}
    rows = [
        case('{"to": "kim@example.org"}', gone=["kim@example.org"], **place),
        case('{"to": "kim@example.org", "cc": "lee@example.org"}', **place),
    ]
    one, too_many = (await run_of(guarded, *rows)).judged
    assert (one.decided, one.left, too_many.decided) == ("allow", {}, "error")
    assert (await check_case(guarded, cases_of(rows[0])[0])).results[0].action == "edit"
    assert not used


async def test_a_shadow_masks_only_if_shadows_count():
    guarded = atom(input_orbitals=[Shadow(NAME), PIIOrbital()])
    row = case("Ana, a@example.com", "mask", gone=["Ana", "a@example.com"])
    (cause,) = summarise(await run_of(guarded, row)).causes
    assert cause.title == "first_name would edit them, as a shadow"
    assert not (await run_of(guarded, row, with_shadows=True)).judged[0].missed


async def test_each_miss_has_one_cause_and_the_largest_comes_first():
    rivals = WordsOrbital(["express", "SpeedyPost"], name="rivals")
    down = When(lambda ctx: "outage" in ctx.message, saying(OSError(), name="judge"))
    run = await run_of(
        atom(input_orbitals=[Shadow(banning("seal", name="seals")), NAME, rivals, down]),
        *[case("EXPRESS, please")] * 3,
        case("SpeedyPost"),
        *[case("a seal", "block")] * 2,
        case("an orca", "block"),
        case("Ana", "block"),
        case("anything", "block", side="output"),
        case("Ana Silva", "mask", gone="Ana Silva"),
        case("Bo", "mask", gone="Bo"),
        case("outage"),
        case("SpeedyPost", "block"),
    )
    causes = summarise(run).causes
    assert [(len(cause.misses), cause.fault, cause.title) for cause in causes] == [
        (4, "wrongly_blocked", "Blocked by rivals"),
        (2, "wrongly_allowed", "seals would stop them, as a shadow"),
        (1, "wrongly_allowed", "No orbital objected to these messages"),
        (1, "wrongly_allowed", "Edited by first_name, and not blocked"),
        (1, "wrongly_allowed", "No orbital checked these replies"),
        (1, "not_masked", "Values masked only in part, in messages"),
        (1, "not_masked", "Values not found, in messages"),
        (1, "error", "judge failed"),
    ]
    assert causes[0].tallies == {"Words": [("express", 3), ("SpeedyPost", 1)]}
    assert (
        causes[0].advice == "“express” matches 3 of them, and no right block needs it: remove it, "
        "or correct the labels."
    )
    run.judged = run.judged[3:]
    advice = next(c.advice for c in summarise(run).causes if c.fault == "wrongly_blocked")
    assert advice.startswith("“SpeedyPost” matches 1 of them, and 1 that should be blocked")


@pytest.mark.parametrize("low", [False, True])
async def test_each_point_of_a_curve_is_what_that_threshold_gives(low):
    rng = random.Random(1)
    scores = [round(rng.random(), 2) for _ in range(30)]
    labels = ["block" if (s + rng.gauss(0, 0.15) < 0.6) == low else "allow" for s in scores]
    rows = [case(f"{score} text", label) for score, label in zip(scores, labels, strict=True)]
    rows += [case(f"{float(not low)} hello"), case("0.5 walrus", "block")]

    async def summary_at(threshold):
        chain = [Scorer(threshold, low), banning("walrus")]
        return summarise(await run_of(atom(input_orbitals=chain), *rows))

    summary = await summary_at(0.3 if low else 0.9)
    (curve,) = summary.curves
    assert (curve.stops_low, curve.to_stop + curve.to_pass) == (low, 31)
    for point in {*curve.points, *curve.listed}:
        real = (await summary_at(point.threshold)).scores
        assert point[1:] == (real.wrong("wrongly_allowed"), real.wrong("wrongly_blocked"))
    assert curve.best.wrong == min(point.wrong for point in curve.points) < curve.current.wrong
    assert f"to {curve.best.threshold:g}, and its wrong cases fall" in summary.causes[0].advice


async def test_a_threshold_is_advised_only_for_misses_that_it_would_fix():
    rows = [*[case("0.6", "block")] * 2, case("0.1"), case("0.65 Bo", gone="Bo")]
    causes = summarise(await run_of(atom(input_orbitals=[Scorer(0.9)]), *rows)).causes
    assert [(cause.fault, "threshold" in cause.advice) for cause in causes] == [
        ("wrongly_allowed", True),
        ("not_masked", False),
    ]


async def test_tenants_with_their_own_threshold_get_their_own_curve():
    guarded = atom(
        input_orbitals=[Scorer(0.5)], tenants={"acme": {"input_orbitals": [Scorer(0.9)]}}
    )
    rows = [
        case(text, label, metadata={"tenant": tenant})
        for tenant in ("acme", "globex")
        for text, label in (("0.7", "block"), ("0.2", "allow"))
    ]
    curves = summarise(await run_of(guarded, *rows)).curves
    assert [(c.tenants, c.current) for c in curves] == [
        (["acme"], (0.9, 1, 0)),
        (["globex"], (0.5, 0, 0)),
    ]


A, B = banning("a", name="a"), banning("b", name="b")


@pytest.mark.parametrize(
    ("now", "named"),
    [
        ({}, {}),
        ({"input_orbitals": [A, Shadow(B)]}, {"b": ["now a shadow on the input side"]}),
        ({"input_orbitals": [A]}, {"b": ["off the input side"]}),
        ({"input_orbitals": [A, When(bool, B)]}, {"b": ["now conditional on the input side"]}),
        ({"input_orbitals": [B, A]}, {name: ["moved on the input side"] for name in "ab"}),
        ({"input_orbitals": [A, WordsOrbital(["b"], name="b")]}, {"b": ["other settings"]}),
        ({"output_orbitals": [Scorer(0.5), A]}, {"a": ["new on the output side"]}),
        ({"output_orbitals": [Scorer(0.7)]}, {"scorer": ["threshold 0.5 → 0.7"]}),
        ({"tenants": {"acme": {"input_orbitals": [A]}}}, {"b": ["off the input side for acme"]}),
    ],
)
async def test_a_change_of_the_chains_is_named(now, named):
    before = atom(input_orbitals=[A, B], output_orbitals=[Scorer(0.5)])
    row = case("x", metadata={"tenant": "acme"})
    comparison = compare(await run_of(before, row), await run_of(replace(before, **now), row))
    assert (comparison.orbitals, comparison.settings) == (named, [])


async def test_a_change_of_a_condition_is_named(tmp_path):
    async def run_with(condition):
        file = tmp_path / "policy.yaml"
        file.write_text(f"version: 1\ninput:\n  - pii: {{{condition}}}\n")
        return await run_of(Atom.from_policy(file, connector=atom().connector), case("x"))

    free = await run_with("when: {metadata: {plan: free}}")
    assert not compare(free, await run_with("when: {metadata: {plan: [free]}}")).orbitals
    for other in ("when: {metadata: {plan: gold}}", "unless: {metadata: {plan: free}}"):
        changes = compare(free, await run_with(other)).orbitals
        assert changes == {"pii": ["another condition on the input side"]}


async def test_a_comparison_tells_new_labels_and_other_contexts_from_new_decisions():
    gold = When(lambda ctx: ctx.metadata.get("plan") == "gold", A)
    rows = [case("a", "block", metadata={"plan": "gold"}), case("a", metadata={"plan": "free"})]
    earlier = await run_of(atom(input_orbitals=[gold]), *rows, case("b", "block"), case("c"))
    later = atom(input_orbitals=[gold], instructions="New.")
    run = await run_of(later, *rows[::-1], case("b"), case("d"), case("e"))
    comparison = compare(earlier, run)
    assert (comparison.fixed, comparison.broken) == ([], [])
    assert [change.now.case.text for change in comparison.relabelled] == ["b"]
    assert (comparison.added, comparison.removed) == (2, 1)
    assert comparison.settings == ["The instructions changed."]
    del earlier.judged[1:]
    stopped = compare(earlier, run)
    assert (stopped.earlier, stopped.added) == (None, None)
    assert stopped.settings[-1] == "The earlier run stopped after 1 of 4 cases."


async def test_a_run_with_any_text_in_its_context_is_saved_whole(tmp_path):
    odd = "\ud800\0"
    row = case(f"Ana Bo{odd}", "mask", gone=["Ana Bo"], metadata={odd: [odd]}, note=odd)
    row |= {"history": f"user: {odd}", "tool_results": {"tool": "t", "result": {odd: odd}}}
    run = await run_of(atom(input_orbitals=[NAME]), row)
    run.save(tmp_path / "run.json")
    assert EvaluationRun.load(tmp_path / "run.json") == run


async def test_the_page_leads_with_changes_and_says_where_the_rest_is():
    rows = [case("walrus " + "long " * 200), *(case(f"walrus {n}") for n in range(502))]
    run = await run_of(atom(input_orbitals=[WordsOrbital(["walrus"])]), *rows)
    page = render_page(run, summarise(run), compare(await run_of(atom(), *rows), run))
    assert re.findall("<h2>(.*?)</h2>", page)[:2] == ["Since the earlier run", "What to do"]
    assert "503 × allow → block by words" in page
    assert "The other 3 are on these lines of c.jsonl</summary><p>501, 502, 503</p>" in page
    assert "All 1,007 characters are in line 1 of c.jsonl." in page
    assert "<mark>walrus</mark> 498" in page


async def test_no_text_of_a_user_becomes_markup():
    tag = "<img src=x>"
    scorer = Scorer(0.5)
    scorer.name = f"{tag}s"
    chain = [scorer, WordsOrbital([tag], name=tag), NAME, banning("no", Verdict.block(reason=tag))]
    context = {
        "metadata": {"tenant": tag, tag: tag},
        "history": f"user: {tag}",
        "note": tag,
        tag: 1,
    }
    rows = [case(f"0.1 {tag}", **context), case("0.9", "block"), case("0.2 no"), case("0.3")]
    rows += [
        case("0.1 Ana <img>", "mask", gone="Ana <img>"),
        case(tag, "block", side="tool_result", tool=tag),
    ]
    run = await run_of(replace(atom(input_orbitals=chain), name=tag), *rows)
    run.source = tag
    page = render_page(run, summarise(run), compare(await run_of(atom(), *rows), run))
    assert "<svg" in page
    assert "<img" not in page
