"""A user's project, and the studio on it: in this process, or served by another."""

import asyncio
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from chatomon.studio.target import Target
from chatomon.studio.web.api import Actions
from chatomon.studio.web.studio import Studio

AWKWARD = "\"\"\" ''' \\n </p><img src=x onerror=alert(1)> ${x}\nnaïve 😀 second line"
API_KEY = "plain-looking-credential"

BOT = f'''
import asyncio

from chatomon import Atom, Orbital, Parallel, Shadow, Verdict, When, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import MessageLengthOrbital

GREETING = "You said"


async def model(prompt):
    said = prompt[-1].content
    if said == "fail":
        raise RuntimeError("The provider rejects {API_KEY}.")
    if said == "hang":
        yield "So far "
        await asyncio.Event().wait()
    if "Be calm" in said:
        yield "Calmly, then."
    else:
        yield f"{{GREETING}} ({{len(prompt)}}): {{said}}"


class Calm(Orbital):
    """Has excited replies rewritten.

    Args:
        most: The most exclamation marks.
    """

    calls_model = False

    def __init__(self, most: int = 1, api_key: str = "", **options):
        super().__init__(**options)
        self.most, self._api_key = most, api_key

    async def check(self, ctx):
        if ctx.message.count("!") > self.most:
            return Verdict.block(guidance="Be calm.", reason="excited")
        return Verdict.allow()

    def settled(self, text):
        return 0 if "!" in text else len(text)

    def config(self):
        return {{**super().config(), "most": self.most}}


@orbital
async def no_cats(ctx):
    return Verdict.block("No cats.", reason="cat") if "cat" in ctx.message else Verdict.allow()


@orbital
async def no_dogs(ctx):
    return Verdict.block("No dogs.", reason="dog") if "dog" in ctx.message else Verdict.allow()


@orbital(reads=["message_length"])
async def reader(ctx):
    return Verdict.allow()


reports = []
atom = Atom(
    name="bot",
    connector=FunctionConnector(model),
    input_orbitals=[
        MessageLengthOrbital(max_words=30),
        Parallel(no_cats, Shadow(no_dogs)),
        When(lambda ctx: ctx.metadata.get("tenant") == "a", reader),
    ],
    output_orbitals=[Calm(api_key="{API_KEY}", timeout=5)],
    on_turn=reports.append,
)
'''


POLICY = """# Reviewed by compliance.
version: 1
name: shop
instructions: Be brief.

orbitals:
  rivals:
    type: words
    words: [SpeedyPost]  # from marketing
  pii: {types: [EMAIL], allow: [help@shop.com]}
  message_length: {max_words: 3, enabled: false}

input: [rivals, pii, message_length]
output: [pii]

tenants:
  acme:  # the first customer
    orbitals:
      rivals: {words: [FastShip]}
"""


class Driver(Actions):
    """The page's actions, without the page."""

    def __init__(self, folder, spec="bot.py:atom", **options):
        self.studio = Studio(Target(spec, folder, **options))
        self.working_copy = self.studio.working_copy
        super().__init__(self.studio)

    async def until(self, is_reached):
        """Poll as the page does, and return the state that satisfies `is_reached`."""
        async with asyncio.timeout(120):
            while not is_reached(state := await self.changes({})):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return state

    async def finish(self, starting):
        """Wait for the job that an action starts, and return the last turn, laid open."""
        await starting
        state = await self.until(lambda state: not state["chat"]["busy"])
        return await self.turn(state["chat"]["turns"][-1]["id"])

    async def decide(self, *approved):
        await self.resume(self.studio.conversation.pause.id, list(approved))

    async def close(self, cleanup=None):
        """`cleanup` runs on the loop of the jobs, where the user's clients are."""
        await self.stop()
        if cleanup:
            self.studio.jobs.start(cleanup)
            await self.until(lambda state: not state["chat"]["busy"])
        await self.studio.close()

    def view(self):
        return self.studio.changes({})["atom"]

    async def keep(self, turn=None, path=None):
        preview = await self.preview(turn and turn["id"], path)
        await self.save(preview["path"], preview["code"], turn and turn["id"])
        return preview


@contextmanager
def forgetting_the_bot():
    path = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = path
        sys.modules.pop("bot", None)


def run_saved(folder, *options):
    """Counts the outcomes, with the bot imported afresh from where only the saved test looks.

    Not through pytester, which unloads every new module: some cannot be loaded twice.
    """
    outcomes = Counter()

    class Count:
        def pytest_runtest_logreport(self, report):
            if report.when == "call" or not report.passed:
                outcomes[report.outcome] += 1

    with forgetting_the_bot():
        for name in ("bot", *(file.stem for file in folder.glob("tests/*.py"))):
            sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
        plugins = ["--disable-plugin-autoload", "-p", "chatomon.testing.plugin"]
        given = [str(folder / "tests"), f"--rootdir={folder}", "--strict-markers", *options]
        pytest.main([*given, *plugins], plugins=[Count()])
    return outcomes


@contextmanager
def served(folder, *target):
    """Yields the address that `chatomon studio` prints."""
    command = [sys.executable, "-c", "from chatomon.studio.cli import app; app()", "studio"]
    with subprocess.Popen(
        [*command, *target, "--no-browser"], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def send(page, message):
    """Returns the new exchange, once its turn has ended."""
    exchange = page.locator(".exchange").nth(page.locator(".exchange").count())
    page.fill("#message", message)
    page.keyboard.press("Enter")
    expect(exchange.locator("button.pills")).to_be_visible()
    expect(page.locator("#send")).to_be_visible()
    return exchange
