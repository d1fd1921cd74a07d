"""Tools, approvals and failures on the page, with a real client on the scripted server.

The tests share one studio, on the framework that calls a sync tool on the event loop itself.
"""

import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from chatomon.conformance.server import ModelServer, Reply
from tests.studio import shop
from tests.studio.shop import TOOL_KEY, looking_up, refunding
from tests.studio.web_helpers import button, send, served

KEY = shop.key_of("adk")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with ModelServer() as server:
        (folder / "bot.py").write_text(shop.source("adk", server.url))
        with served(folder, "bot.py:atom") as address:
            yield server, folder, address


@pytest.fixture
def server(shared):
    shared[0].reset()
    yield shared[0]
    assert not shared[0].faults


@pytest.fixture
def folder(shared):
    for name in ("paid", "hang", "trim"):
        (shared[1] / name).unlink(missing_ok=True)
    return shared[1]


@pytest.fixture
def page(browser, shared, server, folder):
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        for action in ("stop", "new", "reset"):
            assert page.request.post(f"{shared[2]}api/{action}", data="{}").ok
        page.goto(shared[2])
        expect(page.get_by_text("Talk to")).to_be_visible()
        yield page
    assert not faults


def start(page, message):
    page.fill("#message", message)
    page.keyboard.press("Enter")


def hanging(text="One two three."):
    return Reply(text, gate=threading.Event(), gate_timeout=60)


def sent_and_stored(page):
    button(page, "Sent and stored").click()
    return page.get_by_label("Sent", exact=True), page.get_by_label("Stored", exact=True)


def slow_double_click(page, control, between):
    """The second click comes once `between`, another button, has taken the first one's place."""
    control.hover()
    page.mouse.down(click_count=1)
    page.mouse.up(click_count=1)
    between.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_401_shows_the_prompt_that_left_and_hides_the_key(page, server):
    server.extend(Reply(error=f"Incorrect API key provided: {KEY}.", status=401))
    expect(send(page, "Hello")).to_contain_text("Incorrect API key provided: [hidden]")
    sent, _ = sent_and_stored(page)
    expect(sent).to_contain_text("This call failed")
    expect(sent.locator(".message .text")).to_contain_text(["Be brief.", "Hello"])
    assert KEY not in page.content()


def test_a_hanging_model_shows_the_wait_and_once_stopped_its_prompt_and_a_retry(page, server):
    server.extend(hanging(), "Four.")
    start(page, "Count")
    expect(page.locator(".waiting")).to_contain_text("Waiting for the model, 2 s")
    button(page, "Stop").click()
    expect(page.locator(".exchange")).to_contain_text("s, while waiting for the model")
    sent, _ = sent_and_stored(page)
    expect(sent).to_contain_text("This call was stopped")
    expect(sent.locator(".message").last).to_contain_text("Count")
    button(page, "Try again").click()
    expect(page.locator(".exchange > .reply")).to_have_text("Four.")


def test_an_error_page_becomes_a_short_cause_with_a_retry(page, server):
    server.extend(Reply(error=shop.ERROR_PAGE, status=502), "Hi.")
    trouble = send(page, "Hello").locator(".note.bad")
    assert len(trouble.text_content()) < 200
    expect(trouble).to_contain_text('an HTML page, "502 Bad Gateway"')
    button(page, "Try again").click()
    expect(page.locator(".exchange > .reply")).to_have_text("Hi.")


def test_sent_and_stored_hold_tool_steps_a_denial_and_only_what_trimming_left(page, server, folder):
    server.extend(looking_up(), refunding(5), "Not paid.", "Hi.")
    send(page, "Refund A1")
    button(page, "Deny").click()
    expect(page.locator(".exchange > .reply")).to_have_text("Not paid.")
    sent, stored = sent_and_stored(page)
    steps = ["Refund A1", "look_up", "A1 is for [EMAIL]", "refund", "rejected"]
    expect(sent.locator(".text")).to_contain_text(["own words", *steps])
    expect(stored.locator(".text")).to_contain_text([*steps, "Not paid."])
    (folder / "trim").touch()
    send(page, "Hello")
    expect(sent).to_contain_text("6 more than this call was sent")
    expect(sent).not_to_contain_text("Refund A1")


def test_text_around_a_tool_call_is_two_paragraphs(page, server):
    server.extend(looking_up(text="Let me look."), "Found.")
    assert send(page, "Where?").locator(".reply").text_content() == "Let me look.\n\nFound."


def test_a_tool_that_raises_is_a_step_with_its_place_and_without_its_key(page, server):
    server.extend(looking_up("broken"))
    send(page, "Where?")
    expect(page.locator(".step.tool")).to_contain_text("The portal refuses [hidden]")
    expect(page.locator(".step.tool")).to_contain_text("bot.py, line 14, in look_up")
    assert TOOL_KEY not in page.content()


def test_stop_frees_the_page_from_a_hanging_tool_whose_outcome_is_unknown(page, server, folder):
    (folder / "hang").touch()
    server.extend(refunding(5), "Hi.")
    send(page, "Refund it")
    button(page, "Approve").click()
    expect(page.locator(".waiting")).to_contain_text("Waiting for the tool refund")
    button(page, "Stop").click()
    expect(page.locator(".exchange")).to_contain_text("may still be running")
    expect(page.locator(".step.tool")).to_contain_text("outcome unknown")
    expect(send(page, "Hello").locator(".reply")).to_have_text("Hi.")


def test_a_double_click_approves_only_the_call_that_was_shown(page, server, folder):
    server.extend(refunding(5), refunding(7), "Done.")
    send(page, "Refund twice")
    second = button(page.locator(".approval", has_text="7"), "Approve")
    slow_double_click(page, button(page, "Approve"), second)
    page.keyboard.press("Enter")
    button(page, "Deny").click()
    expect(page.locator(".exchange > .reply")).to_have_text("Done.")
    assert (folder / "paid").read_text() == "5 "


def test_a_double_click_on_send_gives_one_whole_turn(page, server):
    server.extend(reply := hanging())
    page.fill("#message", "Count")
    slow_double_click(page, button(page, "Send"), button(page, "Stop"))
    page.wait_for_timeout(200)  # For a request to stop, if the click has made one.
    reply.gate.set()
    expect(page.locator(".exchange .pill")).to_have_text(["Answered"])


def test_two_calls_that_wait_get_a_choice_each(page, server, folder):
    server.extend(refunding(5, 7), "Paid 7.")
    send(page, "Refund both")
    button(page.get_by_label("Call 2"), "Approve").click()
    expect(button(page, "Continue")).to_be_disabled()
    button(page.get_by_label("Call 1"), "Deny").click()
    button(page, "Continue").click()
    expect(page.locator(".exchange > .reply")).to_have_text("Paid 7.")
    assert (folder / "paid").read_text() == "7 "


def test_a_new_message_ends_the_wait_for_approval(page, server, folder):
    server.extend(refunding(5), "All right.")
    first = send(page, "Refund it")
    send(page, "Never mind")
    expect(first.locator(".pill")).to_have_text("Never approved")
    assert not (folder / "paid").exists()


def test_run_again_sends_the_same_history_with_its_tool_steps(page, server):
    server.extend(looking_up(), "Found.", "Welcome.", "Welcome.")
    send(page, "Where?")
    send(page, "Thanks")
    button(page, "Run again").click()
    expect(page.locator(".unchanged")).to_be_visible()
    assert server.requests[3].messages == server.requests[2].messages


def test_a_replay_asks_for_approval_again(page, server, folder):
    server.extend(*[refunding(5), "Done.", "Welcome."] * 2)
    send(page, "Refund it")
    assert not (folder / "paid").exists()
    button(page, "Approve").click()
    expect(page.locator(".step.tool")).to_contain_text("paid 5")
    send(page, "Thanks")
    button(page.locator("#chat"), "Replay").click()
    expect(page.locator(".tally")).to_contain_text("waits for your decision, with 1 message")
    button(page, "Deny").click()
    expect(page.locator(".exchange > .reply")).to_have_text(["Done.", "Welcome."])
    assert (folder / "paid").read_text() == "5 "


def test_a_replay_marks_the_turn_whose_result_has_lost_a_mask(page, server):
    server.extend(*[looking_up(), "Found.", "Welcome."] * 2)
    send(page, "Where?")
    send(page, "Thanks")
    button(page, "Tune").click()
    button(page, "Settings of pii").click()
    page.fill("[name=types]", "EMAIL")
    button(page.get_by_role("dialog"), "Apply").click()
    expect(page.locator(".changes")).to_be_visible()
    button(page.locator("#tune"), "Replay").click()
    expect(page.locator(".tally")).to_have_text("1 of 2 turns changed")
    expect(page.locator(".was.changed")).to_contain_text("+44 20 7946 0958 in the tool result")


def test_an_approval_that_outlives_a_reload_says_so_and_offers_the_new_code(page, server, folder):
    server.extend(refunding(5), refunding(5), "Paid.")
    send(page, "Refund it")
    bot = folder / "bot.py"
    bot.write_text(bot.read_text().replace('f"paid ', 'f"sent back '))
    expect(page.locator(".approval")).to_contain_text("Approving runs the old code.")
    button(page, "Run again with the new code").click()
    expect(page.locator(".approval .note")).to_have_count(0)
    button(page, "Approve").click()
    expect(page.locator(".step.tool")).to_contain_text("sent back 5")


def test_a_seventh_tab_loads_and_follows_the_others(page, server):
    server.extend("Hi.")
    with ExitStack() as stack:
        for _ in range(6):
            tab = stack.enter_context(page.context.new_page())
            tab.goto(page.url)
            expect(tab.get_by_text("Talk to")).to_be_visible()
        send(tab, "Hello")
        expect(page.locator(".exchange > .reply")).to_have_text("Hi.")


def test_the_address_without_its_token_says_what_to_do(page):
    token = page.url.split("/")[3]
    assert page.goto(page.url.removesuffix(f"{token}/")).status == 403
    expect(page.get_by_role("heading")).to_have_text("Open the address that the studio printed")
    assert token not in page.content()
