"""`chatomon init`."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from chatomon.errors import ChatomonError
from chatomon.policy import json_schema
from chatomon.studio.commands.terminal import say
from chatomon.studio.target import load_keywords


def write_starter(file: Path, *, schema_only: bool, app: str | None) -> None:
    """Write the starter policy, and beside it the schema that its first line names."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise ChatomonError(f"{file} must end in .yaml.")
    if file.exists() and not schema_only:
        raise ChatomonError(f"{file} exists already. Give another name, or --schema-only.")
    own = load_keywords(app).get("orbitals", ()) if app else ()
    schema = json_schema(each for each in own if isinstance(each, type))
    schema_file = file.with_suffix(".schema.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    schema_file.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    if schema_only:
        say(f"Wrote {schema_file}.")
        return
    starter = files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8")
    with file.open("x", encoding="utf-8") as written:
        written.write(f"# yaml-language-server: $schema={quote(schema_file.name)}\n{starter}")
    name = shlex.quote(str(file))
    say(f"Wrote {file}, and {schema_file} for your editor. Next:\n")
    say(f"  chatomon check {name}   says what the policy does")
    say(f"  chatomon chat {name}    lets you try it")
