"""What a release stored opens whole in every later one. The files here never change."""

import json
from dataclasses import replace
from pathlib import Path

from chatomon import Shadow
from chatomon.audit import read_reports
from chatomon.orbitals import WordsOrbital
from chatomon.studio.evaluation import EvaluationRun, compare, evaluate, render_page, summarise
from tests.core.helpers import atom

HERE = Path(__file__).parent


def holds(now, then):
    """Whether every value of `then` is still there. Later releases may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_reports_of_version_1():
    log = HERE / "reports-1.jsonl"
    written = [json.loads(line) for line in log.read_bytes().splitlines()]
    assert holds([report.to_dict() for report in read_reports(log)], written)


def test_an_evaluation_run_of_version_1(tmp_path):
    saved, again = HERE / "evaluation-1.json", tmp_path / "again.json"
    EvaluationRun.load(saved).save(again)
    assert holds(json.loads(again.read_bytes()), json.loads(saved.read_bytes()))


def test_an_evaluation_run_of_version_2(tmp_path):
    saved, again = HERE / "evaluation-2.json", tmp_path / "again.json"
    EvaluationRun.load(saved).save(again)
    assert holds(json.loads(again.read_bytes()), json.loads(saved.read_bytes()))


async def test_an_evaluation_run_of_version_1_is_a_baseline():
    earlier = EvaluationRun.load(HERE / "evaluation-1.json")
    assert "none wrong of 5 cases" in render_page(earlier, summarise(earlier))
    # Version 1 ignored a case's metadata, so the same rows must match now that it is read.
    cases = [replace(judged.case, metadata={"plan": "gold"}) for judged in earlier.judged]
    words = WordsOrbital(["walrus", "orca"], name="w")
    now = atom(input_orbitals=[Shadow(words)], output_orbitals=[words])
    run = EvaluationRun.begin(now, source="c.csv", total=len(cases))
    await evaluate(now, cases, run)
    comparison = compare(earlier, run)
    assert [change.now.case.text for change in comparison.broken] == ["a walrus"]
    assert (comparison.added, comparison.removed, comparison.earlier.recall) == (0, 0, 1)
    assert comparison.orbitals == {"w": ["now a shadow on the input side", "other settings"]}
