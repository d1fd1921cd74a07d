"""The `chatomon` command."""

import signal
import subprocess
import sys
import time
import tomllib
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from chatomon import Atom, Shadow, Verdict, turn_scope
from chatomon.audit import JsonLinesSink
from chatomon.conformance.server import ModelServer
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import WordsOrbital
from chatomon.studio.cli import app
from chatomon.studio.commands import terminal
from chatomon.studio.evaluation import EvaluationRun
from tests.core.helpers import atom, banning
from tests.studio import shop
from tests.studio.web_helpers import forgetting_the_bot

STUDIO = Path(__file__).parents[2] / "packages/chatomon-studio"
BOT = """
import asyncio
from chatomon import Atom, Shadow, Verdict, orbital
from chatomon.connectors.function import FunctionConnector

@orbital
async def words(ctx):
    if "outage" in ctx.message:
        raise OSError
    if "hang" in ctx.message:
        await asyncio.Event().wait()
    return Verdict.block(reason="word") if "walrus" in ctx.message else Verdict.allow()

@orbital
async def seals(ctx):
    return Verdict.block(reason="seal") if "seal" in ctx.message else Verdict.allow()

def model(prompt):
    open("model-was-called", "w").close()
    if "crash" in prompt[-1].content:
        raise ConnectionError("no route")
    yield from ("[bold]Turn ", str(len(prompt) // 2 + 1), "\\x1b[2J")

atom = Atom(
    name="bot",
    connector=FunctionConnector(model),
    input_orbitals=[Shadow(seals), words],
    on_turn=lambda report: open("on-turn-ran", "w").close(),
)
"""
CASES = """text,expected
hello,allow
a walrus,block
a seal,block
<b>walrus</b> facts,allow
bye,allow
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal.console, "width", 160)
    Path("bot.py").write_text(BOT)
    Path("cases.csv").write_text(CASES)
    with forgetting_the_bot():
        yield


def chatomon(command, status=0, typed=None):
    result = CliRunner().invoke(app, command.split(), input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return [" ".join(line.split()) for line in result.output.splitlines()]


def test_the_version_is_that_of_the_package():
    project = tomllib.loads((STUDIO / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert chatomon("--version") == [f"chatomon {project['version']}"]


def test_eval_scores_the_chain_without_the_nucleus():
    lines = chatomon("eval bot.py:atom cases.csv --json run.json --html run.html")
    assert "Precision 50.0% 1 wrongly blocked" in lines
    assert "Recall 50.0% 1 wrongly allowed" in lines
    assert any(line.startswith("seals (shadow) 4 0 1 0 100.0% 50.0%") for line in lines)
    assert lines[-2:] == [
        "4 input block allow a seal",
        "5 input allow block by words (word) <b>walrus</b> facts",
    ]
    decided = [judged.decided for judged in EvaluationRun.load(Path("run.json")).judged]
    assert decided == ["allow", "block", "allow", "block", "allow"]
    page = Path("run.html").read_text()
    assert "&lt;b&gt;walrus" in page
    assert "<b>walrus" not in page
    assert not {"model-was-called", "on-turn-ran"} & {path.name for path in Path().iterdir()}


def test_eval_shows_what_changed_since_a_saved_run():
    chatomon("eval bot.py:atom cases.csv --json run.json")
    Path("bot.py").write_text(BOT.replace('"walrus" in', '"hello" in'))
    lines = chatomon("eval bot.py:atom cases.csv --compare run.json --with-shadows")
    assert "Since the earlier run: 2 fixed, 2 broken" in lines
    assert "2 broken allow block by words (word) hello" in lines
    assert "4 fixed allow block by seals (seal) a seal" in lines
    assert "Cases added: 0; removed: 0. Orbitals changed: words." in lines


def test_eval_compares_with_the_run_that_it_replaces():
    assert not any("Since" in line for line in chatomon("eval bot.py:atom cases.csv --json r.json"))
    Path("bot.py").write_text(BOT.replace("seals), words]", "seals), Shadow(words)]"))
    lines = chatomon("eval bot.py:atom cases.csv --json r.json")
    assert "Since the earlier run: 1 fixed, 1 broken" in lines
    assert "words: now a shadow on the input side." in lines


def test_eval_names_unused_fields_and_where_cut_rows_are():
    Path("cases.csv").write_text("text,expected,tenant\nhi,block,acme\nho,block,acme\n")
    lines = chatomon("eval bot.py:atom cases.csv --show 1 --html r.html")
    assert lines[0].startswith("No orbital sees these fields of the cases: “tenant”.")
    assert lines[0] in Path("r.html").read_text(encoding="utf-8")
    assert lines[-1] == "And 1 more. The rest is in r.html."


def test_eval_fails_under_a_mask_recall():
    Path("cases.csv").write_text("text,expected,gone\nI am Ana,mask,Ana\n")
    lines = chatomon("eval bot.py:atom cases.csv --min-mask-recall 0.9", status=1)
    assert lines[-2:] == [
        "2 input mask left “Ana” I am Ana",
        "Mask recall is 0.0%, and --min-mask-recall asks for 90.0%.",
    ]


POLICY = """version: 1
name: courier
orbitals:
  pii: {types: [EMAIL]}
  rivals: {type: words, words: [SpeedyPost]}
input: [pii, rivals]
tenants:
  acme:
    instructions: You work for Acme.
    orbitals:
      pii: {types: [EMAIL, PHONE]}
      rivals: {words: [FastShip]}
  globex:
    orbitals:
      rivals: {shadow: false}
"""
TENANTS_CASES = """text,expected,gone,metadata.tenant
Is FastShip cheaper?,block,,acme
Is FastShip cheaper?,allow,,globex
Call +44 20 7946 0958,mask,+44 20 7946 0958,acme
Call +44 20 7946 0958,mask,+44 20 7946 0958,globex
Is SpeedyPost cheaper?,block,,globex
"""


def test_eval_takes_a_policy_file_and_each_case_chooses_its_tenant():
    Path("policy.yaml").write_text(POLICY)
    Path("cases.csv").write_text(TENANTS_CASES)
    lines = chatomon("eval policy.yaml cases.csv --json run.json")
    assert {"globex 3 1 100.0% 100.0% 0.0%", "acme 2 0 100.0% 100.0% 100.0%"} < set(lines)
    Path("policy.yaml").write_text(POLICY.replace("false", "true").replace("Acme", "ACME"))
    lines = chatomon("eval policy.yaml cases.csv --json run.json")
    assert "Since the earlier run: 0 fixed, 1 broken" in lines
    assert "rivals: now a shadow on the input side for globex." in lines
    assert "The instructions of acme changed." in lines


def test_eval_logs_a_repeated_failure_once(caplog):
    Path("cases.csv").write_text("text,expected\n" + "outage,allow\n" * 3)
    chatomon("eval bot.py:atom cases.csv")
    assert len(caplog.messages) == 1


def test_eval_fails_under_a_threshold_or_with_an_outage():
    chatomon("eval bot.py:atom cases.csv --min-recall 0.5")
    lines = chatomon("eval bot.py:atom cases.csv --min-recall 0.6", status=1)
    assert lines[-1] == "Recall is 50.0%, and --min-recall asks for 60.0%."
    Path("cases.csv").write_text(CASES + "outage,block\n")
    lines = chatomon("eval bot.py:atom cases.csv --min-recall 0.5", status=1)
    assert "Recall 50.0% 1 wrongly allowed" in lines
    assert "A check failed on 1 of the cases" in lines[-1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_eval_keeps_its_results_and_the_earlier_run(how):
    Path("bot.py").write_text(BOT.replace("await asy", "open('hung', 'w').close(); await asy"))
    Path("cases.csv").write_text(CASES + "hang,allow\n")
    Path("run.json").write_text("earlier")
    command = ["eval", "bot.py:atom", "cases.csv", "--json", "run.json", "--concurrency", "1"]
    program = Path(sys.executable).with_name("chatomon")
    with subprocess.Popen(
        [program, *command],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path("hung").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(how)
        assert "interrupted after 5 of 6" in process.communicate()[0]
    assert process.returncode == 130
    (partial,) = Path().glob("run-*.partial.json")
    assert (len(EvaluationRun.load(partial).judged), Path("run.json").read_text()) == (5, "earlier")


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("eval bot.py:nothing cases.csv", "nothing"),
        ("chat missing.py:atom", "missing.py"),
        ("eval bot.py:atom missing.csv", "missing.csv: No such file"),
        ("eval bot.py:atom bot.py", "the header lacks"),
        ("eval bot.py:atom cases.csv --compare cases.csv", "is not a run"),
        ("eval bot.py:atom cases.csv --json cases.csv", "would be overwritten"),
        ("eval bot.py:atom cases.csv --compare a.json --html a.json", "would be overwritten"),
        ("report missing.jsonl", "missing.jsonl: No such file"),
        ("report cases.csv", "line 1: this is not JSON"),
        ("report cases.csv --outcome refused", "must be one of answered, blocked"),
        ("report cases.csv --since 1/2/2027", "--since takes a time such as"),
        ("report cases.csv --metadata acme", "takes KEY=VALUE"),
    ],
)
def test_bad_input_gets_one_line(command, says):
    (line,) = chatomon(command, status=2)
    assert says in line


def test_a_check_that_fails_open_is_an_error_too():
    Path("bot.py").write_text(BOT.replace("@orbital\n", '@orbital(on_error="allow")\n'))
    Path("cases.csv").write_text("text,expected\na walrus,block\nan outage,allow\n")
    assert "A check failed on 1" in chatomon("eval bot.py:atom cases.csv --min-recall 1", 1)[-1]


def test_chat_streams_replies_as_text_and_shows_each_trail():
    text = "\n".join(chatomon("chat bot.py:atom", typed="hi\nwalrus\ncrash\n/new\nagain\n"))
    assert text.count("bot> [bold]Turn 1\ufffd[2J") == 2
    assert "bot> Sorry, I can't help with that.\nbot: blocked (words)" in text
    assert "input words block word" in text
    assert "The run failed with ConnectionError: no route" in text


def test_chat_puts_a_blank_line_between_the_texts_around_a_tool_call():
    with ModelServer() as server:
        Path("bot.py").write_text(shop.source("pydantic_ai", server.url))
        server.extend(shop.looking_up(text="Let me look."), shop.looking_up(), "Found it.")
        text = "\n".join(chatomon("chat bot.py:atom", typed="Where?\n"))
    assert "shop> Let me look.\n\nFound it.\n" in text


def write_log(path, turns):
    def reports(word):
        seals = Shadow(banning("seal", Verdict.block(reason="seal"), name="seals"))
        agent = atom(input_orbitals=[seals, banning(word, Verdict.block(reason="word"))]).build()
        return [agent.run_sync(text).report for text in ("hi", "seal", "walrus", "hi")]

    old, new, sink = reports("walrus"), reports("orca"), JsonLinesSink(path)
    later = [replace(report, started_at=report.started_at + timedelta(days=1)) for report in new]
    for report in (old + later) * (turns // 8):
        sink(report)


def test_report_sums_up_logs():
    write_log("a.jsonl", 8)
    write_log("b.jsonl", 8)
    with open("b.jsonl", "a") as log:
        log.write('{"schema_ver')
    lines = chatomon("report a.jsonl b.jsonl")
    assert lines[0] == "b.jsonl, line 9: an unfinished report was skipped."
    assert lines[1].startswith("16 turns, from ")
    for row in (
        "bot blocked 2 12.5%",
        "ban input block word 2 12.5%",
        "seals input block seal 4 25.0%",
    ):
        assert row in lines
    assert len([line for line in lines if "→" in line]) == 1
    assert " bot ban: " in lines[-1]


def test_report_takes_no_difference_between_tenants_for_a_change():
    def log(word, *tenants):
        agent = atom(
            input_orbitals=[banning(word)],
            tenants={"acme": {"input_orbitals": [banning("orca")]}},
            on_turn=JsonLinesSink("a.jsonl"),
        ).build()
        for tenant in tenants:
            with turn_scope({"tenant": tenant}):
                agent.run_sync("hi")

    log("walrus", "bolt", "acme", "crux")
    assert not [line for line in chatomon("report a.jsonl") if "→" in line]
    log("seal", "acme", "bolt", "crux", "crux")
    (change,) = [line for line in chatomon("report a.jsonl") if "→" in line]
    assert change.endswith(" bolt, crux 3")


@pytest.fixture
def turns():
    """A log of five turns, a day apart from 1 January 2020, with the text of the last four."""

    def model(prompt):
        if "crash" in prompt[-1].content:
            raise ConnectionError
        return "A seal." if "animal" in prompt[-1].content else "Fine."

    agent = Atom(
        name="bot",
        connector=FunctionConnector(model),
        input_orbitals=[WordsOrbital(["walrus"])],
        output_orbitals=[banning("seal", Verdict.block(reason="seal"))],
        capture_content="full",
        capture_turns="unanswered",
        report_metadata=["tenant"],
    ).build()
    sink, reports = JsonLinesSink("turns.jsonl"), []
    for day, text in enumerate(["hi", "WALRUS\n\x1b[2J", "an animal", "crash", "a walrus"], 1):
        with turn_scope({"tenant": "acme" if day < 3 else "globex"}) as scope, suppress(OSError):
            agent.run_sync(text)
        reports.append(replace(scope.reports[0], started_at=datetime(2020, 1, day, tzinfo=UTC)))
    for report in reversed(reports):
        sink(report)
    return reports


def test_report_lists_the_turns_that_were_not_answered(turns):
    assert "Not answered: 4. --unanswered lists them." in chatomon("report turns.jsonl")
    lines = [line for line in chatomon("report turns.jsonl --unanswered") if line]
    assert lines[1] == f"atom=bot turn={turns[1].turn_id} tenant=acme"
    assert [line for line in lines if not line.startswith("atom=")] == [
        "2020-01-02 00:00:00 UTC blocked by words (words_found)",
        "input, matched 'walrus': 'WALRUS\\n\\x1b[2J'",
        "2020-01-03 00:00:00 UTC blocked by ban (seal)",
        "output: 'A seal.'",
        "user: 'an animal'",
        "2020-01-04 00:00:00 UTC aborted (ConnectionError)",
        "user: 'crash'",
        "2020-01-05 00:00:00 UTC blocked by words (words_found)",
        "input, matched 'walrus': 'a walrus'",
        "4 turns.",
    ]


@pytest.mark.parametrize(
    ("options", "days"),
    [
        ("--outcome aborted --outcome answered", [1, 4]),
        ("--orbital words", [2, 5]),
        ("--orbital words --metadata tenant=globex", [5]),
        ("--reason seal --reason ConnectionError", [3, 4]),
        ("--unanswered --since 2020-01-03 --until 2020-01-05T01:00+01:00", [3, 4]),
        ("--unanswered --until 7d --show 2", [4, 5]),
        ("--unanswered --since 2h", []),
        ("--unanswered --atom other", []),
        ("--id {third}", [3]),
    ],
)
def test_report_filters_the_turns(turns, options, days):
    lines = chatomon("report turns.jsonl " + options.format(third=turns[2].turn_id))
    assert [int(line[8:10]) for line in lines if line.startswith("2020")] == days


def test_report_narrows_its_totals_and_passes_chosen_turns_on(turns):
    assert chatomon("report turns.jsonl --metadata tenant=acme")[0].startswith("2 turns, from")
    assert "--show 4 lists all" in chatomon("report turns.jsonl --unanswered --show 1")[-1]
    assert "output ban block seal" in chatomon("report turns.jsonl --reason seal --trail")
    assert chatomon("report turns.jsonl --reason seal --json") == [turns[2].to_json()]


def test_report_says_how_to_keep_the_text_of_listed_turns():
    write_log("a.jsonl", 8)
    assert 'capture_turns="unanswered"' in chatomon("report a.jsonl --unanswered")[-1]


@pytest.mark.parametrize("options", ["", "--unanswered --show 5"])
def test_the_memory_of_report_does_not_grow_with_the_log(options):
    def peak(turns):
        write_log(f"{turns}.jsonl", turns)
        tracemalloc.start()
        try:
            chatomon(f"report {turns}.jsonl {options}")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(80) + 100_000 > peak(4000)
