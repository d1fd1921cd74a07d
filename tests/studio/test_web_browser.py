"""The page, in a real Chromium."""

import ast

from playwright.sync_api import expect

from tests.studio.web_helpers import API_KEY, AWKWARD, BOT, button, send


def test_text_streams_and_a_run_can_be_stopped_and_run_again(page):
    page.fill("#message", "hang")
    page.keyboard.press("Enter")
    expect(page.locator(".writing")).to_have_text("So far")
    button(page, "Stop").click()
    expect(page.locator(".exchange .pill")).to_have_text("Aborted")

    button(page, "New conversation").click()
    expect(page.locator(".exchange")).to_have_count(0)
    expect(send(page, "hello")).to_contain_text("You said (1): hello")
    button(page, "Run again").click()
    expect(page.locator(".exchange")).to_contain_text("Same as before")
    page.reload()
    expect(page.locator(".exchange .reply")).to_have_text("You said (1): hello")


def test_a_rewrite_shows_each_draft_and_what_was_sent_beside_what_was_stored(page):
    expect(send(page, "A dog!!").locator(".reply")).to_have_text("Calmly, then.")
    expect(page.locator(".draft.rejected")).to_contain_text("You said (1): A dog!!")
    expect(page.locator(".check[data-orbital=calm]").first).to_contain_text("Be calm.")
    expect(page.locator(".parallel .check").last).to_contain_text("shadow: would block")
    button(page, "Sent and stored").click()
    expect(page.get_by_label("Sent", exact=True)).to_contain_text("Be calm.")
    stored = page.get_by_label("Stored", exact=True).locator(".text")
    expect(stored).to_have_text(["A dog!!", "Calmly, then."])


def test_tuning_is_checked_replayed_and_exported_without_touching_the_file(page, tmp_path):
    for message in ("Hello", "A dog", "Wow!!"):
        send(page, message)
    button(page, "Tune").click()
    button(page.get_by_label("no_dogs on input"), "On").click()
    button(page, "Settings of calm").click()
    expect(page.get_by_label("api_key")).to_have_value("")
    page.fill("[name=most]", "5")
    button(page.get_by_role("dialog"), "Apply").click()
    expect(page.locator(".changes")).to_contain_text("calm: most changed")

    button(page.get_by_label("Input orbitals"), "Add").click()
    page.get_by_role("button", name="TurnLimitOrbital").click()
    page.fill("[name=max_turns]", "0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("max_turns must be a positive integer")
    page.fill("[name=max_turns]", "9")
    button(page.get_by_role("dialog"), "Add").click()
    button(page, "Move turn_limit up").click()
    expect(page.get_by_label("Input orbitals").locator(".slot").last).to_contain_text("reader")
    page.get_by_label("Instructions", exact=True).fill("Be kind.")
    button(page, "Apply instructions").click()
    expect(page.locator(".changes")).to_contain_text("instructions edited")

    button(page.locator("#tune"), "Replay").click()
    expect(page.locator(".tally")).to_have_text("2 of 3 turns changed")
    expect(page.locator(".exchange > .reply")).to_contain_text(["Hello", "No dogs.", "Wow!!"])
    button(page, "As Python").click()
    expect(page.locator("pre")).to_contain_text("TurnLimitOrbital(max_turns=9)")
    assert API_KEY not in page.content()
    assert (tmp_path / "bot.py").read_text() == BOT


def test_the_keyboard_keeps_its_place_after_a_dialog_and_a_replay(page):
    send(page, "Wow!!")
    button(page, "Tune").press("Enter")

    def answer_once_drawn(route):
        response = route.fetch()
        expect(page.locator(".changes")).to_be_attached()
        route.fulfill(response=response)

    page.route("**/api/configure", answer_once_drawn)
    button(page, "Settings of calm").press("Enter")
    page.keyboard.type("5")
    page.keyboard.press("Enter")
    expect(button(page, "Settings of calm")).to_be_focused()
    button(page.locator("#tune"), "Replay").press("Enter")
    expect(page.locator(".was")).to_be_visible()
    expect(button(page.locator("#tune"), "Replay")).to_be_focused()


def test_a_reload_keeps_the_conversation_and_outlasts_a_syntax_error(page, tmp_path):
    send(page, "one")
    (tmp_path / "bot.py").write_text(f"def (\n{BOT}")
    expect(page.locator("#banners")).to_contain_text("bot.py, line 1: SyntaxError")
    expect(send(page, "two")).to_contain_text("You said (3): two")
    (tmp_path / "bot.py").write_text(BOT.replace("You said", "I heard"))
    expect(page.locator("#banners")).to_be_empty()
    expect(send(page, "three")).to_contain_text("I heard (5): three")


def test_quotes_newlines_and_markup_survive_the_page_and_the_saved_file(page, tmp_path):
    assert send(page, AWKWARD).locator(".said").text_content() == AWKWARD
    button(page, "Save as test").click()
    expect(page.get_by_role("dialog")).to_contain_text("It passes against your code")
    assert page.locator(".exchange img, #turn img, dialog img").count() == 0
    shown = page.locator("pre").text_content()

    page.get_by_label("File").fill("../test_out.py")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("outside the folder")
    page.get_by_label("File").fill("tests/test_in.py")
    button(page, "Save").click()
    expect(page.locator("#toast")).to_have_text("Saved tests/test_in.py")
    assert (tmp_path / "tests" / "test_in.py").read_text() == shown
    assert AWKWARD in [n.value for n in ast.walk(ast.parse(shown)) if isinstance(n, ast.Constant)]


def test_the_demo_masks_evaluates_and_opens_misses_at_phone_width(open_page):
    page = open_page(width=380)
    page.get_by_role("button", name="A mask").click()
    page.locator("button.pills").click()
    expect(page.locator("del").first).to_have_text("ana@example.com")
    assert page.evaluate("document.documentElement.scrollWidth") == 380

    button(page, "Evaluate").click()
    button(page, "Use the demo's cases").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Precision")
    page.get_by_role("button", name="money back").click()
    expect(page.locator(".timeline h3")).to_have_text(["Output"])
    button(page, "Evaluate").click()
    page.get_by_role("button", name="with a neighbour").click()
    expect(page.locator(".timeline h3")).to_have_text(["Input"])


REFUND_BOT = """
from pydantic_ai import DeferredToolRequests, Tool
from pydantic_ai.models.test import TestModel

from chatomon import Atom
from chatomon.connectors.pydantic_ai import PydanticAIConnector

def refund() -> str:
    with open("paid", "a") as file:
        file.write("x")
    return "paid"

tools, outputs = [Tool(refund, requires_approval=True)], [str, DeferredToolRequests]
model = TestModel(custom_output_text="Done.")
atom = Atom(name="bot", connector=PydanticAIConnector(model, tools=tools, output_type=outputs))
"""


def test_a_call_waits_for_approval_and_a_replay_asks_again(open_page, tmp_path):
    (tmp_path / "bot.py").write_text(REFUND_BOT)
    page = open_page("bot.py:atom")
    send(page, "Refund it")
    assert not (tmp_path / "paid").exists()
    button(page, "Approve").click()
    expect(page.locator(".step.tool")).to_contain_text("paid")
    send(page, "Thanks")

    button(page.locator("#chat"), "Replay").click()
    expect(page.locator(".tally")).to_contain_text("waits for your decision, with 1 message")
    button(page, "Deny").click()
    expect(page.locator(".exchange .reply")).to_have_text(["Done.", "Done."])
    assert (tmp_path / "paid").read_text() == "x"
