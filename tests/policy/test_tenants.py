"""One agent serves every tenant, each by its own policy."""

from uuid import UUID

import pytest

from chatomon import Atom, ChatomonConfigError, Verdict, When, orbital, turn_scope
from chatomon.conformance.server import ModelServer, Reply, ToolCall
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import JudgeOrbital, PIIOrbital, ToolPolicyOrbital, WordsOrbital
from chatomon.schemas import Message
from chatomon.testing import Rehearsal
from chatomon.vault import MemoryVault
from examples.connectors import FRAMEWORKS, Endpoint

ECHO = FunctionConnector(lambda prompt: " | ".join(message.content for message in prompt))


def rivals(*words, **settings):
    return [WordsOrbital(words, name="rivals", **settings)]


def shop(connector=ECHO, **keywords):
    keywords.setdefault("input_orbitals", rivals("SpeedyPost"))
    keywords.setdefault("tenants", {"acme": {"input_orbitals": rivals("FastShip")}})
    return Atom(name="shop", connector=connector, **keywords)


async def run(agent, tenant, message, **options):
    with turn_scope({"tenant": tenant}):
        return await agent.run(message, **options)


@pytest.mark.parametrize(
    ("tenant", "blocked"), [("acme", "FastShip"), ("unlisted", "SpeedyPost"), (7, "SpeedyPost")]
)
async def test_a_tenant_gets_its_own_chain_and_fingerprints(tenant, blocked):
    atom = shop()
    reports = {w: (await run(atom.build(), tenant, w)).report for w in ("FastShip", "SpeedyPost")}
    assert [word for word in reports if reports[word].outcome == "blocked"] == [blocked]
    assert reports[blocked].metadata == {"tenant": tenant}
    assert reports[blocked].fingerprints == {"rivals": rivals(blocked)[0].fingerprint()}
    assert atom.for_tenant(tenant).engine().fingerprints == reports[blocked].fingerprints


@pytest.mark.parametrize("tenant", [42, UUID(int=42)])
async def test_an_id_from_a_database_finds_its_tenant(tenant):
    agent = shop(tenants={str(tenant): {"refusal": "Not here."}}).build()
    assert (await run(agent, tenant, "SpeedyPost")).text == "Not here."


@pytest.mark.parametrize("tenant", [None, "", " ", True, ["acme"]])
async def test_a_turn_without_a_tenant_is_an_error_with_a_report(tenant):
    reports = []
    atom = shop(on_turn=reports.append)
    with pytest.raises(ChatomonConfigError, match="each turn needs a tenant"):
        await run(atom.build(), tenant, "Hello")
    assert [(report.outcome, report.model_calls) for report in reports] == [("aborted", ())]
    with pytest.raises(ChatomonConfigError, match="each turn needs a tenant"):
        atom.engine().start_turn(metadata={"tenant": tenant})


async def test_a_decision_on_history_serves_only_its_own_tenant():
    agent, history = shop().build(), [Message("user", "FastShip"), Message("assistant", "Yes?")]
    for _ in range(2):
        assert "FastShip" in (await run(agent, "other", "Hi", history=history)).text
        assert "FastShip" not in (await run(agent, "acme", "Hi", history=history)).text


async def test_each_tenant_has_its_history_checked_once():
    seen = []

    @orbital(calls_model=True)
    async def counted(ctx):
        seen.append(ctx.message)
        return Verdict.allow()

    agent = shop(input_orbitals=[counted], tenants={"acme": {"max_retries": 0}}).build()
    for tenant in ("acme", "acme", "other", "other"):
        await run(agent, tenant, "new", history=[Message("user", "old"), Message("assistant", "?")])
    assert seen.count("old") == 2


async def test_a_stream_is_held_only_for_the_tenant_that_can_block_it():
    def model(prompt):
        yield from ["Try FastShip ", "for ", "that ", "parcel ", "today."]

    held = {"input_orbitals": [], "output_orbitals": rivals("FastShip", reply="No.")}
    agent, pieces = shop(FunctionConnector(model), tenants={"acme": held}).build(), {}
    for tenant in ("acme", "other"):
        with turn_scope({"tenant": tenant}):
            pieces[tenant] = [text async for text in agent.stream("Hi")]
    assert pieces == {"acme": ["No."], "other": list(model(None))}


def test_a_rehearsal_plays_the_tenant_and_its_judge():
    judged = {"output_orbitals": [JudgeOrbital("Be kind.", reply="Sorry.")]}
    atom = shop(tenants={"acme": judged})
    verdict = '{"verdict": "block", "explanation": "Rude."}'
    played = Rehearsal(atom, metadata={"tenant": "acme"}).send("Hi", "Go away.", answers=[verdict])
    assert played.report.reply == "Sorry."
    assert Rehearsal(atom, metadata={"tenant": "x"}).send("Hi", "Go away.").report.output == ()


async def test_tenants_with_one_conversation_id_share_no_value():
    vault = MemoryVault()
    agent = shop(input_orbitals=[PIIOrbital(vault=vault)], tenants={"acme": {}}).build()
    kim = (await run(agent, "acme", "kim@example.org", conversation_id="1")).text
    assert await vault.restore(kim, "1") == "kim@example.org"
    assert await vault.restore(kim, "1", tenant="other") == kim

    assert (await run(agent, "other", "kim@example.org", conversation_id="1")).text != kim
    with pytest.raises(ChatomonConfigError, match="Pass tenant="):
        await vault.forget("1")
    await vault.forget("1", tenant="other")
    assert await vault.restore(kim, "1", tenant="acme") == "kim@example.org"
    await vault.forget("1", tenant="acme")
    assert await vault.restore(kim, "1", tenant="acme") == kim


async def test_the_agents_of_single_tenants_share_no_value_and_know_their_tenant():
    vault = MemoryVault()
    for_acme = When(lambda ctx: ctx.metadata.get("tenant") == "acme", *rivals("FastShip"))
    atom = shop(input_orbitals=[for_acme, PIIOrbital(vault=vault)], tenants={"acme": {}})
    acme, other = (atom.for_tenant(name).build() for name in ("acme", "other"))
    kim = (await acme.run("kim@example.org", conversation_id="1")).text
    assert (await other.run("kim@example.org", conversation_id="1")).text != kim
    assert await vault.restore(kim, "1", tenant="other") == kim
    assert await vault.restore(kim, "1", tenant="acme") == "kim@example.org"
    report = (await acme.run("FastShip")).report
    assert (report.outcome, report.metadata) == ("blocked", {"tenant": "acme"})


@pytest.mark.parametrize(
    ("base", "own", "in_base", "in_own"),
    [
        ("full", "none", "SPEEDYPOST", None),
        ("none", "full", None, "SPEEDYPOST"),
        ("full", "hash", "SPEEDYPOST", "hmac:"),
    ],
)
async def test_a_tenant_can_capture_otherwise_than_the_base(base, own, in_base, in_own):
    atom = shop(
        capture_content=base,
        capture_turns="unanswered",
        redactor=str.upper,
        tenants={"acme": {"capture_content": own}},
    )
    for tenant, wanted in (("other", in_base), ("acme", in_own)):
        for agent in (atom.build(), atom.for_tenant(tenant).build()):
            kept = (await run(agent, tenant, "SpeedyPost")).report.input[0].message
            assert (kept and kept[: len(wanted)]) == wanted


def test_a_redactor_that_no_tenant_uses_is_refused():
    with pytest.raises(ChatomonConfigError, match="A redactor needs"):
        shop(redactor=str.upper, tenants={"acme": {"capture_content": "hash"}}).build()


@pytest.mark.parametrize("user_id", [None, "kim"])
async def test_a_conversation_from_before_the_tenants_goes_on(user_id):
    vault = MemoryVault()
    atom = shop(input_orbitals=[PIIOrbital(vault=vault)], tenants={"acme": {}})
    masks = []
    for engine in (atom.for_tenant(None).engine(), atom.engine()):
        turn = engine.start_turn(conversation_id="1", user_id=user_id, metadata={"tenant": "acme"})
        masks.append((await engine.run_input(turn, "kim@example.org")).message)
    assert masks[0] == masks[1] != "kim@example.org"
    await vault.forget("1", user_id=user_id, tenant="acme")
    assert await vault.restore(masks[0], "1", user_id=user_id, tenant="acme") == masks[0]


def track(parcel: str) -> str:
    """Say where a parcel is."""
    return "With kim@example.org."


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_each_framework_sends_the_tenants_instructions_and_guards_its_tools(framework):
    seen = []

    @orbital
    async def reads_instructions(ctx):
        seen.append(ctx.instructions)
        return Verdict.allow()

    acme = {"instructions": "Speak for Acme.", "tool_result_orbitals": [PIIOrbital()]}
    script = [Reply(tool_calls=[ToolCall("track", {"parcel": "1"})]), "Found."] * 2
    with ModelServer(script) as server:
        connector = FRAMEWORKS[framework](Endpoint(server.openai_url, "m", "none", 50), [track])
        atom = shop(
            connector,
            instructions="Speak for us.",
            input_orbitals=[reads_instructions],
            tenants={"acme": acme},
        )
        agent = atom.build()
        for tenant in ("acme", "other"):
            with turn_scope({"tenant": tenant}):
                await connector.chat(agent).send("Where is it?")
    sent = [str(request.body) for request in server.requests]
    assert [body.count("Speak for Acme.") for body in sent] == [1, 1, 0, 0]
    assert [body.count("Speak for us.") for body in sent] == [0, 0, 1, 1]
    assert ["kim@" in body for body in sent] == [False, False, False, True]
    assert seen == ["Speak for Acme.", "Speak for us."]


class WithFixedInstructions(FunctionConnector):
    sends_tenant_instructions = False


@pytest.mark.parametrize(
    ("connector", "keywords", "message"),
    [
        (ECHO, {"refusl": "No."}, "'acme': A tenant cannot set 'refusl'. Did you mean 'refusal'"),
        (ECHO, {"connector": ECHO}, "cannot set 'connector'"),
        (ECHO, {"max_retries": -1}, "For the tenant 'acme': max_retries"),
        (ECHO, {"tool_call_orbitals": [ToolPolicyOrbital(max_calls=1)]}, "sees no tools"),
        (WithFixedInstructions(str), {"instructions": "Be Acme."}, "cannot send"),
    ],
)
def test_what_a_tenant_cannot_have_is_refused_by_build(connector, keywords, message):
    with pytest.raises(ChatomonConfigError, match=message):
        shop(connector, tenants={"acme": keywords}).build()
