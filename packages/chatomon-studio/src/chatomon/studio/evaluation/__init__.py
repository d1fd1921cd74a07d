"""Labelled messages, run through an atom's chains without its nucleus.

run = EvaluationRun.begin(atom, source="cases.csv", total=len(cases := read_cases("cases.csv")))
await evaluate(atom, cases, run)
summary = summarise(run)
page = render_page(run, summary)
"""

from chatomon.studio.evaluation.cases import Case, CaseFileError, parse_cases, read_cases
from chatomon.studio.evaluation.comparison import Comparison, compare
from chatomon.studio.evaluation.page import render_page
from chatomon.studio.evaluation.run import CaseResult, CheckResult, EvaluationRun, RunFileError
from chatomon.studio.evaluation.runner import check_case, evaluate
from chatomon.studio.evaluation.summary import Summary, summarise

__all__ = [
    "Case",
    "CaseFileError",
    "CaseResult",
    "CheckResult",
    "Comparison",
    "EvaluationRun",
    "RunFileError",
    "Summary",
    "check_case",
    "compare",
    "evaluate",
    "parse_cases",
    "read_cases",
    "render_page",
    "summarise",
]
