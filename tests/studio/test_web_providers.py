"""The studio, Replay and a judge, through real clients, against what the server received.

Between them, the clients speak chat completions, Anthropic's, Responses and Gemini's.
"""

import json
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chatomon.conformance.server import Reply
from chatomon.errors import ChatomonError
from tests.studio import shop
from tests.studio.shop import TOOL_KEY, looking_up, refunding
from tests.studio.web_helpers import Driver, forgetting_the_bot, run_saved

PASSES = json.dumps({"verdict": "allow"})
FAILS = json.dumps({"verdict": "block"})

on_every_connector = pytest.mark.parametrize("framework", shop.CONNECTORS)


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture(params=shop.FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def key(framework):
    return shop.key_of(framework)


@pytest.fixture
async def driver(framework, tmp_path, url):
    (tmp_path / "bot.py").write_text(shop.source(framework, url))
    with forgetting_the_bot():
        driver, close = Driver(tmp_path), sys.modules["bot"].close
        yield driver
        (tmp_path / "hang").unlink(missing_ok=True)
        await driver.close(close)


def steps(turn, kind):
    return [step for step in turn["steps"] if step["kind"] == kind]


def on_the_wire(request):
    """A request's messages, in the page's terms."""
    for message in request.messages:
        if message.tool_result:
            yield "tool result", message.tool_result.text
        if message.text:
            yield message.role, message.text
        for call in message.tool_calls:
            yield "tool call", call.name


def assert_shows(turn, requests):
    """Each of the turn's model calls is shown as the server received it."""
    for draft, request in zip(steps(turn, "draft"), requests, strict=True):
        sent = draft["sent"]
        instructions = " ".join(each["content"] for each in sent["instructions"])
        assert instructions.split() == request.instructions.split()
        shown, received = sent["earlier"] + sent["messages"], list(on_the_wire(request))
        assert [each["role"] for each in shown] == [role for role, _ in received]
        for each, (role, text) in zip(shown, received, strict=True):
            if role == "tool result":  # Gemini's client wraps a text in an object.
                assert each["content"] in text or json.loads(each["content"]) == json.loads(text)
            else:
                assert each["content"].split(" {")[0] == text


def roles(messages):
    return [each["role"] for each in messages]


async def test_sent_and_stored_after_a_tool_a_rewrite_a_denial_and_trimming(
    driver, server, tmp_path
):
    server.extend(looking_up(text="Let me look."), "I promise.", "It is on its way.")
    turn = await driver.finish(driver.send("Where is A1?"))
    assert_shows(turn, server.requests)
    assert "own words" in server.requests[0].instructions
    assert turn["reply"] == "Let me look.\n\nIt is on its way."
    assert turn["tokens"] == {"input": 30, "output": 15, "orbitals": 0}
    assert all(request.streamed for request in server.requests)
    stored = turn["stored"]["messages"]
    assert roles(stored) == ["user", "assistant", "tool call", "tool result", "assistant"]
    assert stored[3]["content"] == "A1 is for [EMAIL], phone [PHONE]"

    server.extend(refunding(5), "Not paid.")
    await driver.finish(driver.send("Refund it"))
    denied = await driver.finish(driver.decide(False))
    assert_shows(denied, server.requests[3:])
    assert denied["stored"]["earlier"] == stored
    assert roles(denied["stored"]["messages"]) == ["user", "tool call", "tool result", "assistant"]
    assert (steps(denied, "tool"), (tmp_path / "paid").exists()) == ([], False)

    (tmp_path / "trim").touch()
    server.extend("Hello again.")
    trimmed = await driver.finish(driver.send("Hello"))
    assert_shows(trimmed, server.requests[5:])
    assert len(server.requests[5].messages) == 1


async def test_run_again_and_a_new_agent_get_the_tool_steps(driver, server):
    server.extend(looking_up(), "Found.", refunding(5), "Paid.", "Welcome.")
    await driver.finish(driver.send("Where is A1?"))
    await driver.finish(driver.send("Refund it"))
    await driver.finish(driver.decide(True))
    turn = await driver.finish(driver.send("Thanks"))
    first = server.requests[-1].messages
    assert sum(message.role == "tool" for message in first) == 2

    server.extend("Welcome.", "Welcome.")
    assert (await driver.finish(driver.again(turn["id"])))["was"]["change"] == "same"
    assert server.requests[-1].messages == first
    await driver.switch("output", "no_promises", "shadow")
    await driver.finish(driver.send("Bye"))
    assert server.requests[-1].messages[: len(first)] == first


@on_every_connector
async def test_an_error_body_and_a_dropped_stream_show_the_prompt_that_left(driver, server, key):
    server.extend(Reply(error=f"Incorrect API key provided: {key}.", status=401))
    turn = await driver.finish(driver.send("Hello"))
    assert_shows(turn, server.requests)
    assert "Incorrect API key provided: [hidden]" in steps(turn, "draft")[0]["failure"]["cause"]
    assert turn["trouble"]["cause"].endswith(": HTTP 401: Incorrect API key provided: [hidden].")
    assert key not in json.dumps([turn, await driver.changes({})])

    server.extend("Hi.", Reply("One two three four.", break_at=2), "One two.")
    assert (await driver.finish(driver.again(turn["id"])))["reply"] == "Hi."
    dropped = await driver.finish(driver.send("Count"))
    assert_shows(dropped, server.requests[2:])
    (draft,) = steps(dropped, "draft")
    assert draft["failure"] and "One two ".startswith(draft["text"])
    assert (dropped["outcome"], dropped["reply"]) == ("aborted", "")
    assert (await driver.finish(driver.send("Go on")))["reply"] == "One two."


@on_every_connector
async def test_a_stopped_call_shows_its_prompt(driver, server):
    server.extend(Reply("One two three.", gate=threading.Event(), gate_timeout=60))
    await driver.send("Count")
    await driver.until(lambda _: server.requests)
    turn = await driver.finish(driver.stop())
    assert_shows(turn, server.requests)
    assert (turn["trouble"]["during"], steps(turn, "draft")[0]["is_whole"]) == ("the model", False)


class ErrorPage(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(502)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(shop.ERROR_PAGE.encode())


class TestBehindABrokenProxy:
    @pytest.fixture
    def url(self):
        with ThreadingHTTPServer(("127.0.0.1", 0), ErrorPage) as proxy:
            threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
            yield f"http://127.0.0.1:{proxy.server_port}"
            proxy.shutdown()

    async def test_an_error_page_is_named_by_its_title_or_status(self, driver):
        cause = (await driver.finish(driver.send("Hello")))["trouble"]["cause"]
        assert cause.endswith(('an HTML page, "502 Bad Gateway"', "Error code: 502"))
        assert "<" not in cause


async def test_a_tool_that_raises_is_a_step_with_its_place_and_without_its_key(driver, server):
    server.extend(looking_up("broken"), "Sorry.", "Hello.")
    turn = await driver.finish(driver.send("Where is it?"))
    (tool,) = steps(turn, "tool")
    assert tool["failure"]["cause"] == "RuntimeError: The portal refuses [hidden]"
    assert tool["failure"]["place"] == "bot.py, line 14, in look_up"
    later = await driver.finish(driver.send("Hello"))
    assert TOOL_KEY not in json.dumps([turn, later, await driver.changes({})])


async def test_a_hanging_tool_is_left_behind_with_its_outcome_unknown(driver, server, tmp_path):
    (tmp_path / "hang").touch()
    server.extend(refunding(5), "Hello.")
    paused = await driver.finish(driver.send("Refund it"))
    assert steps(paused, "tool") == []
    await driver.decide(True)
    await driver.until(lambda _: (tmp_path / "paid").exists())
    turn = await driver.finish(driver.stop())
    (tool,) = steps(turn, "tool")
    assert (tool["name"], tool["result"], tool["failure"]) == ("refund", None, None)
    assert turn["trouble"]["during"] == "the tool refund"

    later = await driver.finish(driver.send("Hello"))
    assert (later["reply"], (tmp_path / "paid").read_text()) == ("Hello.", "5 ")
    assert_shows(later, server.requests[-1:])


async def test_each_call_has_its_own_decision_which_a_test_keeps(driver, server, tmp_path):
    server.extend(refunding(5, 7), "Paid 7.")
    turn = await driver.finish(driver.send("Refund both"))
    first_pause = driver.studio.conversation.pause.id
    while turn["pending"]:  # A framework may ask for one at a time.
        decisions = ["7" in call["arguments"] for call in turn["pending"]]
        turn = await driver.finish(driver.decide(*decisions))
    with pytest.raises(ChatomonError, match="no longer waiting"):
        await driver.resume(first_pause, [True, True])
    assert (turn["reply"], (tmp_path / "paid").read_text()) == ("Paid 7.", "7 ")
    assert [tool["result"] for tool in steps(turn, "tool")] == ["paid 7"]
    assert "approved=[False, True]" in (await driver.keep())["code"]
    assert run_saved(tmp_path) == Counter(passed=1)


@pytest.mark.parametrize("new_agent", [False, True])
async def test_a_new_message_ends_the_wait_for_approval(driver, server, tmp_path, new_agent):
    server.extend(refunding(5), "All right.")
    paused = await driver.finish(driver.send("Refund it"))
    if new_agent:
        await driver.switch("output", "no_promises", "shadow")
        assert (await driver.changes({}))["chat"]["pause"]["outdated"] == "tuning"
    turn = await driver.finish(driver.send("Never mind"))
    assert (turn["reply"], (await driver.turn(paused["id"]))["lapsed"]) == ("All right.", True)
    assert_shows(turn, server.requests[1:])
    assert not (tmp_path / "paid").exists()


async def test_a_replay_marks_a_lost_mask_and_a_judges_other_verdict(driver, server):
    server.extend(looking_up(), "Found.", Reply(PASSES, input_tokens=40), "Hi.", "Bye.")
    await driver.finish(driver.send("Where is A1?"))
    judged = await driver.finish(driver.send("For the judge"))
    assert (judged["reply"], judged["tokens"]["orbitals"]) == ("Hi.", 45)
    assert_shows(judged, server.requests[-1:])
    await driver.finish(driver.send("Bye"))

    await driver.configure("pii", {"types": "EMAIL"})
    server.extend(looking_up(), "Found.", FAILS, "See you.")
    await driver.finish(driver.replay())
    was = [turn["was"] for turn in (await driver.changes({}))["chat"]["turns"]]
    assert [each["change"] for each in was] == ["changed", "changed", "reworded"]
    assert was[0]["unmasked"] == [["tool_result", "+44 20 7946 0958"]]


@on_every_connector
async def test_a_judges_error_body_is_an_outage_without_the_key(driver, server, key):
    server.extend(Reply(error=f"Incorrect API key provided: {key}.", status=401))
    turn = await driver.finish(driver.send("For the judge"))
    assert (turn["outcome"], steps(turn, "draft")) == ("orbital_error", [])
    assert "provided: [hidden]" in turn["steps"][0]["stages"][0][0]["error"]
    assert key not in json.dumps(turn)


@pytest.mark.parametrize("framework", ["langgraph"])
@pytest.mark.parametrize("is_marked", [True, False])
async def test_a_hand_built_graph_is_shown_run_again_and_saved(driver, server, tmp_path, is_marked):
    if not is_marked:
        (tmp_path / "unmarked").touch()
    server.extend(looking_up(text="Let me look."), "Found.", "Welcome.", "Welcome.")
    turn = await driver.finish(driver.send("Where is A1?"))
    assert turn["reply"] == "Let me look.\n\nFound."
    assert [draft["is_supplied"] for draft in steps(turn, "draft")] == [not is_marked] * 2
    assert [tool["result"] for tool in steps(turn, "tool")] == [shop.ORDER]
    if is_marked:
        assert_shows(turn, server.requests)
    await driver.finish(driver.again((await driver.finish(driver.send("Thanks")))["id"]))
    assert server.requests[3].messages == server.requests[2].messages
    assert (await driver.preview())["passes"]


@pytest.mark.parametrize("framework", ["pydantic_ai"])
@pytest.mark.parametrize("vault", ["None", "MemoryVault()"])
async def test_a_saved_test_fails_once_a_result_loses_a_mask(driver, server, tmp_path, vault):
    bot = tmp_path / "bot.py"
    code = bot.read_text().replace("PIIOrbital(", f"PIIOrbital(vault={vault}, ")
    bot.write_text(f"from chatomon.vault import MemoryVault\n{code}")
    await driver.working_copy.reload()
    close = sys.modules["bot"].close
    server.extend(looking_up(), "Found.", looking_up(), "Found.")
    await driver.finish(driver.send("Where is A1?"))
    assert (await driver.finish(driver.replay()))["was"]["change"] == "same"
    await driver.keep()
    await driver.close(close)
    assert run_saved(tmp_path) == Counter(passed=1)
    bot.write_text(bot.read_text().replace(', "PHONE"', ""))
    assert run_saved(tmp_path) == Counter(failed=1)
