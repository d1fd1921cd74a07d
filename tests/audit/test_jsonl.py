import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from chatomon import ChatomonConfigError
from chatomon.audit import JsonLinesSink, TornLine, UnreadableLog, read_reports
from tests.core.helpers import atom

REPORT = atom(capture_content="full").build().run_sync("line\u2028break\r\nü").report

WRITER = """
import sys
from chatomon import Atom
from chatomon.audit import JsonLinesSink
from chatomon.connectors.function import FunctionConnector

agent = Atom(
    name="bot",
    connector=FunctionConnector(lambda prompt: "long " * 1000),
    capture_content="full",
    on_turn=JsonLinesSink(sys.argv[1]),
).build()
for _ in range(int(sys.argv[2])):
    print(agent.run_sync("hi").report.turn_id, flush=True)
"""


@pytest.fixture
def log(tmp_path):
    return tmp_path / "turns.jsonl"


def test_four_processes_share_a_file_and_one_is_killed(log):
    def start(count):
        command = [sys.executable, "-c", WRITER, log, str(count)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    writers, victim = [start(3000) for _ in range(3)], start(100_000)
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda writer: writer.communicate()[0].split(), writers)
        acknowledged = [victim.stdout.readline().strip() for _ in range(1000)]
        victim.kill()
        acknowledged += victim.stdout.read().split()
        acknowledged += [turn_id for output in outputs for turn_id in output]
    assert victim.wait() == -signal.SIGKILL
    torn = []
    read = [report.turn_id for report in read_reports(log, torn.append)]
    assert len(acknowledged) >= 10_000
    assert set(acknowledged) <= set(read)
    assert len(read) == len(set(read))
    assert len(torn) <= 1


def test_threads_share_a_sink(log):
    reports = [replace(REPORT, turn_id=str(number)) for number in range(500)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(JsonLinesSink(log), reports))
    assert sorted(read_reports(log), key=lambda report: int(report.turn_id)) == reports


@pytest.mark.parametrize("kept", [1, 100, -1])
def test_a_torn_line_costs_no_later_report_and_is_named(log, kept):
    sink = JsonLinesSink(log, fsync=True)
    sink(REPORT)
    line = log.read_bytes()
    log.write_bytes(line + line[:kept])
    sink(REPORT)
    with pytest.warns(TornLine, match="line 2"):
        assert list(read_reports(log)) == [REPORT, REPORT]


def test_a_rotated_file_is_begun_again_for_its_owner_alone(log):
    sink = JsonLinesSink(log)
    log.rename(log.with_suffix(".old"))
    sink(REPORT)
    assert list(read_reports(log)) == [REPORT]
    assert log.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("text,expected\n", "line 1: this is not JSON"),
        ('\n{"text": "hi"}\n', "line 2: this is not a chatomon report"),
        (replace(REPORT, schema_version=2).to_json(), "schema version 2; upgrade"),
    ],
)
def test_another_kind_of_file_is_refused(log, content, says):
    log.write_text(content, encoding="utf-8")
    with pytest.raises(UnreadableLog, match=says):
        list(read_reports(log))


def test_a_path_that_cannot_be_written_fails_at_once(tmp_path):
    with pytest.raises(ChatomonConfigError, match="cannot be written"):
        JsonLinesSink(tmp_path)
