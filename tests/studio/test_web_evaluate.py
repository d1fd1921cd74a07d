"""The Evaluate screen, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.studio.web_helpers import button

BOT = """
import asyncio
from pathlib import Path

from chatomon import Atom, Verdict, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import WordsOrbital

def agent_that_pays(prompt):
    Path("paid").touch()
    return "paid"

@orbital
async def slow(ctx):
    if "slow" in ctx.message and Path("hang").exists():
        await asyncio.Event().wait()
    return Verdict.allow(annotations={"plan": ctx.metadata.get("plan")})

atom = Atom(
    name="bot",
    connector=FunctionConnector(agent_that_pays),
    input_orbitals=[slow, WordsOrbital(["walrus"], name="animals")],
)
"""
CASES = """text,expected,metadata.plan
Walrus facts,allow,
A walrus,block,
Refund me,block,gold
A slow walrus,block,
"""


def load(page, path):
    button(page, "Evaluate").click()
    page.set_input_files("#evaluate input[type=file]", path)
    report = page.frame_locator("iframe").locator("body")
    expect(report).to_contain_text("1 wrongly blocked")
    return report


@pytest.fixture
def page(open_page, tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/cases.csv").write_text(CASES)
    return open_page("bot.py:atom")


def test_run_again_reads_labels_that_were_fixed_in_the_file(page, tmp_path, tmp_path_factory):
    inside, outside = tmp_path / "data/cases.csv", tmp_path_factory.mktemp("far") / "other.csv"
    fixed = CASES.replace("facts,allow", "facts,block")
    report = load(page, inside)
    inside.write_text(fixed)
    button(page, "Run again").click()
    expect(report).to_contain_text("0 wrongly blocked")
    expect(report.locator("#changes")).to_contain_text("Relabelled")

    inside.write_text(CASES.replace("allow", "alow"))
    button(page, "Run again").click()
    expect(page.locator("#toast")).to_contain_text("line 2: `expected` must be")

    outside.write_text(CASES)
    load(page, outside)
    expect(report.locator("#changes")).to_have_count(0)
    outside.write_text(fixed + "\n")
    button(page, "Run again").click()
    with page.expect_file_chooser() as choosing:
        button(
            page.get_by_role("dialog", name="other.csv has changed"), "Choose the file again"
        ).click()
    choosing.value.set_files(outside)
    expect(report).to_contain_text("0 wrongly blocked")
    expect(report.locator("#changes")).to_contain_text("Relabelled")


def test_a_stopped_run_is_no_baseline_and_a_new_shadow_is_named(page, tmp_path):
    report = load(page, tmp_path / "data/cases.csv")
    (tmp_path / "hang").touch()
    button(page, "Run again").click()
    expect(page.locator("#evaluate")).to_contain_text("3 of 4 cases")
    button(page.locator("#evaluate"), "Stop").click()
    expect(report).to_contain_text("interrupted after 3 of 4")

    (tmp_path / "hang").unlink()
    button(page, "Tune").click()
    shadow = button(page.get_by_role("group", name="animals"), "Shadow")
    shadow.click()
    expect(shadow).to_have_attribute("aria-pressed", "true")
    button(page, "Evaluate").click()
    button(page, "Run again").click()
    expect(report).to_contain_text("3 wrongly allowed")
    expect(report).to_contain_text("Cases added: 0; removed: 0. Orbitals changed: animals.")
    expect(report).to_contain_text("animals: now a shadow on the input side.")
    expect(report).to_contain_text("2 × block by animals → allow")


def test_opening_a_miss_does_not_run_the_agent_without_asking(page, tmp_path):
    load(page, tmp_path / "data/cases.csv")
    page.get_by_role("button", name="Refund me").click()
    expect(page.locator("button.pills")).to_be_visible()
    assert not (tmp_path / "paid").exists()
    expect(page.locator("#turn")).to_contain_text("gold")

    button(page, "Evaluate").click()
    expect(page.get_by_role("button", name="Walrus facts")).to_contain_text("animals (“walrus”)")
    send = button(page.locator(".miss", has_text="Refund me"), "Send to the agent…")
    send.click()
    expect(page.get_by_role("dialog")).to_contain_text("really run")
    button(page, "Cancel").click()
    send.click()
    assert not (tmp_path / "paid").exists()
    button(page, "Send it").click()
    expect(page.locator(".figures")).to_contain_text("Answered")
    expect(page.locator("#turn")).to_contain_text("gold")
    assert (tmp_path / "paid").exists()
