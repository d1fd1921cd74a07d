"""Builds every wheel, and tries each package alone in a clean environment outside the checkout."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from zipfile import ZipFile

HERE = Path(__file__).parent
FRAMEWORKS = {
    "pydantic-ai": "pydantic-ai-slim",
    "langchain": "langchain-core",
    "maf": "agent-framework-core",
    "adk": "google-adk",
    "openai": "openai",
}
MODEL_RUNTIMES = {"torch", "onnxruntime", "transformers", "spacy"}
CORE_MOST_PACKAGES, CORE_MOST_MB = 13, 25


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True)


def require_every_file(source: Path, dist: Path) -> None:
    """The wheel is built from the sdist, so a model head or a page that either lacks shows here."""
    (wheel,) = dist.glob(f"{source.name.replace('-', '_')}-*.whl")
    paths = (path for path in source.glob("src/**/*") if "__pycache__" not in path.parts)
    files = {path.relative_to(source / "src").as_posix() for path in paths if path.is_file()}
    missing = files.difference(ZipFile(wheel).namelist())
    assert files and not missing, f"{wheel.name} lacks {missing}"


def try_alone(package: str, dist: Path, folder: Path) -> None:
    folder.mkdir()
    run("uv", "venv", "-q", cwd=folder)
    python = folder / ".venv/bin/python"
    wanted = "--find-links", dist, f"chatomon-{package}"
    run("uv", "pip", "install", "-q", "--python", python, *wanted, cwd=folder)
    listed = run("uv", "pip", "list", "-q", "--format=json", "--python", python, cwd=folder)
    installed = {entry["name"] for entry in json.loads(listed)}
    files = (path for path in folder.glob(".venv/lib/**/*") if path.is_file())
    megabytes = sum(path.stat().st_size for path in files) / 1e6

    others = {framework for name, framework in FRAMEWORKS.items() if name != package}
    assert not installed & (others | MODEL_RUNTIMES), f"chatomon-{package} brings {installed}"
    if package == "core":
        assert len(installed) <= CORE_MOST_PACKAGES, installed
        assert megabytes <= CORE_MOST_MB, megabytes
    run(python, shutil.copy(HERE / "guarded_turn.py", folder), package, cwd=folder)
    print(f"chatomon-{package} works alone: {len(installed)} packages, {megabytes:.1f} MB")


with tempfile.TemporaryDirectory() as scratch:
    dist = Path(scratch, "dist")
    run("uv", "build", "-q", "--all-packages", "--out-dir", dist, cwd=HERE.parent)
    for source in sorted(HERE.parent.glob("packages/chatomon-*")):
        name = source.name.removeprefix("chatomon-")
        require_every_file(source, dist)
        try_alone(name, dist, Path(scratch, name))
