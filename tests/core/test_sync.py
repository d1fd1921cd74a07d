"""Sync callers, wherever they are."""

import asyncio
import contextvars
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatomon import Atom, Shadow, Verdict, blocking, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import MessageLengthOrbital
from tests.core.helpers import Model, WordMask, atom, saying


@orbital
async def waits(ctx):
    await asyncio.sleep(0)
    return Verdict.allow()


agent = atom(
    Model(["a wal", "rus b"]), input_orbitals=[waits], output_orbitals=[WordMask()]
).build()


def test_from_plain_code():
    assert agent.run_sync("hi").text == "".join(agent.stream_sync("hi")) == "a *** b"


async def test_from_a_thread_that_runs_a_loop():
    assert agent.run_sync("hi").text == "a *** b"


def test_inside_uvloop_with_the_policy_left_alone():
    uvloop = pytest.importorskip("uvloop")
    policy = asyncio.get_event_loop_policy()

    async def both():
        return agent.run_sync("hi").text, (await agent.run("hi")).text

    assert uvloop.run(both()) == ("a *** b", "a *** b")
    assert asyncio.get_event_loop_policy() is policy


def test_a_cached_async_client_meets_one_loop_from_every_thread():
    loops = set()

    @orbital
    async def client(ctx):
        loops.add(asyncio.get_running_loop())
        return Verdict.allow()

    guarded = atom(input_orbitals=[client]).build()
    with ThreadPoolExecutor(4) as pool:
        assert {result.text for result in pool.map(guarded.run_sync, ["hi"] * 50)} == {"ok"}
    assert len(loops) == 1


def test_the_model_call_stays_on_the_callers_thread():
    connector = FunctionConnector(lambda prompt: threading.current_thread().name)
    guarded = Atom(name="bot", connector=connector, input_orbitals=[waits]).build()
    assert guarded.run_sync("hi").text == threading.current_thread().name


def test_checks_see_the_callers_context_variables():
    tenant = contextvars.ContextVar("tenant")
    tenant.set("a")
    check = orbital(lambda ctx: Verdict.respond(tenant.get()))
    assert atom(input_orbitals=[check]).build().run_sync("hi").text == "a"


def test_a_check_may_itself_make_a_sync_run():
    @orbital(timeout=10)
    async def nested(ctx):
        return Verdict.respond(agent.run_sync("hi").text)

    assert atom(input_orbitals=[nested]).build().run_sync("hi").text == "a *** b"


def test_a_subclass_that_waits_does_not_inherit_the_claim_that_it_never_does():
    class Remote(MessageLengthOrbital):
        async def check(self, ctx):
            await asyncio.sleep(0.001)
            return await super().check(ctx)

    assert atom(input_orbitals=[Remote(max_words=5)]).build().run_sync("hi").text == "ok"


def answer_in_child(queue):
    result = agent.run_sync("hi")
    queue.put((result.text, result.report.turn_id))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_starts_its_own_loop_and_its_own_ids():
    agent.run_sync("hi")
    fork = multiprocessing.get_context("fork")
    queue = fork.Queue()
    child = fork.Process(target=answer_in_child, args=(queue,), daemon=True)
    child.start()
    text, turn_id = queue.get(timeout=60)
    child.join()
    assert text == "a *** b"
    assert turn_id != agent.run_sync("hi").report.turn_id


def test_a_step_that_forgets_on_loop_is_told_so():
    with pytest.raises(RuntimeError, match="on_loop"):
        blocking.run(asyncio.sleep(0))


def test_async_runs_inside_a_sync_run_are_concurrent():
    async def fan_out():
        together = asyncio.Barrier(3)

        @orbital(timeout=5)
        async def meets(ctx):
            await together.wait()
            return Verdict.allow()

        inner = atom(input_orbitals=[meets]).build()
        results = await asyncio.gather(*(inner.run("hi") for _ in range(3)))
        return " ".join(result.report.outcome for result in results)

    outer = Atom(name="outer", connector=FunctionConnector(lambda _: asyncio.run(fan_out())))
    assert outer.build().run_sync("hi").text == "answered answered answered"


async def test_steps_that_block_leave_the_loop_but_not_a_sync_callers_thread():
    async def thread():
        return threading.current_thread()

    assert await blocking.off_loop(thread()) is not threading.current_thread()
    assert blocking.run(blocking.off_loop(thread())) is threading.current_thread()


@pytest.mark.timeout(20)
def test_a_check_that_exits_reaches_the_caller_and_later_runs_work():
    exits = atom(input_orbitals=[saying(SystemExit(3))]).build()
    with pytest.raises(SystemExit):
        exits.run_sync("hi")
    assert agent.run_sync("hi").text == "a *** b"


@pytest.mark.timeout(20)
async def test_a_sync_block_on_a_running_loop_does_not_wait_for_that_loops_shadows():
    engine = atom(input_orbitals=[Shadow(waits)]).engine()
    with engine.start_turn() as turn:
        await engine.run_input(turn, "hi")
    assert turn.report().outcome == "answered"


@pytest.mark.parametrize("swallows", [False, True])
async def test_cancel_next_wait_reads_past_buffered_chunks_and_no_further(swallows):
    steps = []

    async def chunks():
        yield "buffered"
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            steps.append("cancelled")
            if not swallows:
                raise
        yield "late"
        steps.append("read on")

    await blocking.cancel_next_wait(chunks(), most_chunks=5)
    assert steps == ["cancelled"]
    assert not asyncio.current_task().cancelling()


async def test_cancel_next_wait_leaves_a_stream_that_never_waits():
    numbers = blocking.as_stream(iter(range(100)))
    await blocking.cancel_next_wait(numbers, most_chunks=5)
    assert await anext(numbers) == 5
