"""Saves turns as a pytest file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatomon import Atom
from chatomon.errors import ChatomonError
from chatomon.schemas import Message
from chatomon.studio.target import Target
from chatomon.studio.web import dry_run
from chatomon.studio.web.conversation import ConversationTurn
from chatomon.studio.web.python_code import Code, Names, call, join, literal
from chatomon.studio.web.recording import RecordedRun, Recording, record
from chatomon.studio.web.working_copy import WorkingCopy
from chatomon.testing import Call, Response

_TESTING = "chatomon.testing"


@dataclass(frozen=True)
class Preview:
    """A test file, as the page shows it before it is saved."""

    path: str
    code: str
    live: bool
    passes: bool | None
    """Whether the test passes with the user's code. `None` if that depends on a real model."""
    tuning: list[str]
    """The tuning's changes that the user's code lacks, if the test may depend on them."""
    failure: str | None


def preview(
    turns: Sequence[ConversationTurn], working_copy: WorkingCopy, path: str | None
) -> Preview:
    recording, target, in_code = record(turns), working_copy.target, working_copy.loaded
    path = path or _free_path(target.folder, _title(recording))
    code = _write(recording, target, in_code, locate(target.folder, path))
    tuning = list(dict.fromkeys(change for turn in turns for change in turn.built.tuned.changes()))
    failure = dry_run.why_it_fails(recording, in_code)
    if failure is None and recording.live:
        return Preview(path, code, True, None, tuning, None)
    if failure is None:
        return Preview(path, code, False, True, [], None)
    if tuning and not dry_run.why_it_fails(recording, working_copy.whole_atom):
        return Preview(path, code, recording.live, False, tuning, failure)
    is_current = not any(working_copy.outdated(turn.built) for turn in turns)
    advice = (
        "What happened does not repeat in a rehearsal."
        if is_current
        else "The code or the tuning has changed since. Replay the conversation, and save that."
    )
    cause = " ".join(failure.partition("\n\n")[0].split())
    raise ChatomonError(f"This test would fail, so it cannot be saved. {advice} {cause}")


def save(
    turns: Sequence[ConversationTurn], working_copy: WorkingCopy, path: str, previewed: str
) -> None:
    file = locate(working_copy.target.folder, path)
    if preview(turns, working_copy, path).code != previewed:
        raise ChatomonError("The test has changed since it was shown. Look at it again.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(previewed)
    except OSError as error:
        raise ChatomonError(f"Cannot write {path}: {error.strerror}.") from error


def locate(folder: Path, path: str) -> Path:
    """The file for a new test. It must be new, and inside the folder once links are followed."""
    try:
        file = (folder / path).resolve()
        taken = os.path.lexists(folder / path) or file.exists()
    except (OSError, ValueError, RuntimeError) as error:
        raise ChatomonError(f"{path[:200]!r} is not a usable path.") from error
    if not file.is_relative_to(folder):
        raise ChatomonError(f"{path} is outside the folder that the studio was started in.")
    if not re.fullmatch(r"test_\w+\.py|\w+_test\.py", file.name):
        raise ChatomonError("Name the file test_something.py, so that pytest finds it.")
    if taken:
        raise ChatomonError(f"{path} exists, and the studio overwrites nothing. Choose another.")
    return file


def _title(recording: Recording) -> str:
    """The test's name, from orbitals' names and outcomes. A file's name must hold no message."""
    if sum(not recorded.approved for recorded in recording.runs) > 1:
        return "conversation"
    expected = recording.runs[-1].expected
    names = [expected.get("decided_by"), *(name for _, name, _ in expected["verdicts"])]
    words = " ".join(filter(None, (next(filter(None, names), None), expected["outcome"])))
    return "_".join(re.findall(r"[a-z0-9]+", words.lower()))[:80]


def _free_path(folder: Path, title: str) -> str:
    path, number = f"tests/test_{title}.py", 1
    while os.path.lexists(folder / path):
        number += 1
        path = f"tests/test_{title}_{number}.py"
    return path


def _write(recording: Recording, target: Target, in_code: Atom[Any], file: Path) -> str:
    names = Names("sys", "pytest", "rehearsal", "turn")
    rehearsal, atom = names.of(_TESTING, "Rehearsal"), "atom"
    paragraphs: list[list[str]] = []
    if target.policy_file:
        paragraphs.append(_load_policy(target, recording.live, file, names).lines("atom = ", 1))
    else:
        atom = names.atom(target)
    metadata = None
    for recorded in recording.runs:
        if recorded.metadata != metadata:
            if metadata is None:
                history: Any = [_earlier(step, names) for step in recording.history]
            else:
                history = Code("rehearsal.history_with_calls")
            options = {
                "history": history,
                "metadata": (metadata := recorded.metadata),
                "typed": recording.typed,
                "live": recording.live,
            }
            source = Code(atom + ".for_tenant(None)" * dry_run.needs_base(in_code, metadata))
            made = call(rehearsal, source, **{name: v for name, v in options.items() if v})
            paragraphs.append(made.lines("rehearsal = ", depth=1))
        paragraphs.append(_run_lines(recorded, names))
    head = ["", *["@pytest.mark.calls_model"] * recording.live, f"def test_{_title(recording)}():"]
    search_path = _search_path(target, file, names)
    standard, ours, theirs = names.imports()
    return join(
        ['"""Saved from the chatomon studio. Texts are as recorded, but keys are made up."""'],
        ["import sys"] * bool(search_path) + standard,
        ["import pytest"] * recording.live + ours,
        search_path,
        theirs,
        head + paragraphs[0],
        *paragraphs[1:],
    )


def _search_path(target: Target, file: Path, names: Names) -> list[str]:
    """Lets a bare `pytest` import the user's module, from whichever folder it is run."""
    top = target.root / target.module.split(".")[0]
    if target.policy_file or not (top.is_dir() or top.with_name(f"{top.name}.py").is_file()):
        return []
    return [f"sys.path.insert(0, str(({_way(target.root, file, names)}).resolve()))"]


def _load_policy(target: Target, live: bool, file: Path, names: Names) -> Code:
    """Loads the file as the studio did. Only a test that calls a model needs the model."""
    options = {"app": target.app}
    if live:
        options |= {"model": target.model, "base_url": target.base_url}
    return call(
        names.of("chatomon.studio.target", "load_atom"),
        Path(os.path.relpath(target.folder / target.spec, target.folder)).as_posix(),
        folder=Code(_way(target.folder, file, names)),
        **{name: value for name, value in options.items() if value},
        runs=live,
    )


def _way(folder: Path, file: Path, names: Names) -> str:
    """The source of a folder's path, in the test file."""
    way = Path(os.path.relpath(folder, file.parent)).as_posix()
    return f"{names.of('pathlib', 'Path')}(__file__).parent / {literal(way).flat()}"


def _run_lines(recorded: RecordedRun, names: Names) -> list[str]:
    drafts = [_draft(draft, names) for draft in recorded.drafts]
    if not recorded.approved:
        played = call("rehearsal.send", recorded.message, *drafts)
    else:
        approved = recorded.approved if len({*recorded.approved}) > 1 else recorded.approved[0]
        played = call("rehearsal.resume", *drafts, approved=approved)
    expected = dict(recorded.expected)
    expect = call("turn.expect", expected.pop("outcome"), **expected)
    return played.lines("turn = ", depth=1) + expect.lines(depth=1)


def _earlier(step: Message | Call, names: Names) -> Code:
    if isinstance(step, Call):
        return _call(step, names)
    return call(names.of("chatomon.schemas", "Message"), step.role, step.content)


def _draft(draft: Response, names: Names) -> Code:
    calls = [_call(each, names) for each in draft.calls]
    given = {
        "text": draft.text,
        "calls": calls,
        "output": draft.output,
        "truncated": draft.truncated,
        "streamed": draft.streamed,
    }
    given = {name: value for name, value in given.items() if value}
    if given.keys() <= {"text"}:
        return literal(draft.text)
    if given.keys() == {"calls"} and len(calls) == 1:
        return calls[0]
    return call(names.of(_TESTING, "Response"), **given)


def _call(scripted: Call, names: Names) -> Code:
    options: dict[str, Any] = {} if scripted.result == Call.result else {"result": scripted.result}
    options |= {flag: True for flag in ("needs_approval", "is_reply") if getattr(scripted, flag)}
    return call(names.of(_TESTING, "Call"), scripted.name, scripted.arguments, **options)
