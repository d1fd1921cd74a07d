"""The page, in a real Chromium."""

import ast

from playwright.sync_api import expect

from tests.studio.web_helpers import API_KEY, AWKWARD, BOT, POLICY, button, send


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


def set_most(page, most):
    button(page, "Settings of calm").click()
    page.fill("[name=most]", most)
    button(page.get_by_role("dialog"), "Apply").click()
    expect(page.locator(".changes")).to_contain_text("calm: most changed")


def test_pasted_tuning_is_in_force_after_a_restart(page, open_page, tmp_path):
    button(page, "Tune").click()
    set_most(page, "5")
    button(page, "As Python").click()
    (tmp_path / "bot.py").write_text(BOT + page.locator("pre").text_content())
    restarted = open_page("bot.py:atom")
    expect(send(restarted, "Wow!!").locator(".reply")).to_have_text("You said (1): Wow!!")


def test_the_code_wins_over_tuning_that_was_copied_into_it(page, tmp_path):
    button(page, "Tune").click()
    set_most(page, "5")
    (tmp_path / "bot.py").write_text(BOT.replace("[Calm(", "[Calm(5, "))
    expect(page.locator(".changes")).to_have_count(0)
    (tmp_path / "bot.py").write_text(BOT.replace("[Calm(", "[Calm(2, ").replace('"bot"', '"new"'))
    expect(page.locator("#atom-name")).to_have_text("new")
    expect(send(page, "Wow!!!").locator(".reply")).to_have_text("Calmly, then.")


def test_reset_and_escape_can_be_undone_and_a_hidden_list_grows(open_page, tmp_path):
    masking = BOT.replace("input_orbitals=[", "input_orbitals=[PIIOrbital(allow=['a@shop.com']),")
    (tmp_path / "bot.py").write_text(f"from chatomon.orbitals import PIIOrbital\n{masking}")
    page = open_page("bot.py:atom")
    button(page, "Tune").click()
    button(page, "Settings of pii").click()
    page.fill("[name=allow]", "b@shop.com")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog", include_hidden=True)).to_have_count(0)
    button(page, "Settings of pii").click()
    expect(page.locator("[name=allow]")).to_have_value("b@shop.com")
    button(page.get_by_role("dialog"), "Apply").click()

    button(page, "Reset").click()
    expect(page.locator(".changes")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.locator(".changes")).to_contain_text("pii: allow changed")
    reply = send(page, "a@shop.com b@shop.com c@shop.com").locator(".reply")
    expect(reply).to_contain_text("a@shop.com b@shop.com [EMAIL]")


def test_creating_a_missing_module_clears_the_error(page, tmp_path):
    (tmp_path / "bot.py").write_text(f"import later\n{BOT}")
    expect(page.locator("#banners")).to_contain_text("No module named 'later'")
    (tmp_path / "later.py").touch()
    expect(page.locator("#banners")).to_be_empty()


def test_a_tenants_tuning_is_shown_as_a_diff_and_saved_to_the_policy_file(open_page, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(POLICY)
    page = open_page("policy.yaml")
    button(page, "Tune").click()
    page.get_by_label("Tenant").select_option("acme")
    expect(page.get_by_label("Metadata", exact=True)).to_have_value('{"tenant":"acme"}')
    expect(send(page, "FastShip?")).to_contain_text("Blocked by rivals")
    button(page.get_by_label("rivals on input"), "Shadow").click()
    button(page, "Save to file").click()
    expect(page.locator(".diff .added code")).to_have_text(
        "rivals: {words: [FastShip], shadow: true}"
    )

    file.write_text(theirs := POLICY.replace("Be brief.", "Be kind.  # new"))
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("has changed since the diff was shown")
    assert file.read_text() == theirs
    button(page, "Save").click()
    expect(page.locator("#toast")).to_have_text("Saved policy.yaml")
    assert file.read_text() == theirs.replace("[FastShip]", "[FastShip], shadow: true")
    expect(page.locator(".changes")).to_have_count(0)
