"""The `chatomon` command: its arguments. Each command imports its own work, to start quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from chatomon.errors import ChatomonError
from chatomon.studio.commands.terminal import print_error

BAD_INPUT = 2

app = Typer(
    help="Write and check a policy, talk to it, evaluate it, tune it, and read its audit logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_TARGET = "A policy file, or module:attr or file.py:attr for an atom or a function that gives one."
Target = Annotated[str, Argument(help=_TARGET)]
_FOR_A_FILE = "For a policy file"
App = Annotated[
    str | None,
    Option(
        "--app",
        help="module:attr or file.py:attr for a dict of keywords of Atom.from_policy, such as "
        "connector, orbitals and vault.",
        rich_help_panel=_FOR_A_FILE,
    ),
]
Model = Annotated[
    str | None,
    Option(
        help="A model at OpenAI, or at --base-url. The key is read from OPENAI_API_KEY.",
        rich_help_panel=_FOR_A_FILE,
    ),
]
BaseUrl = Annotated[
    str | None,
    Option(help="An OpenAI-compatible endpoint, for --model.", rich_help_panel=_FOR_A_FILE),
]
Tenant = Annotated[str | None, Option(help="A tenant of the policy.")]
Threshold = Annotated[float | None, Option(min=0, max=1, help="Exit with 1 below this share.")]
Several = list[str] | None


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (ChatomonError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print_error(f"{named}: {getattr(error, 'strerror', '')}." if named else str(error))
        raise Exit(BAD_INPUT) from None


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"chatomon {version('chatomon-studio')}")
        raise Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal may lack some characters.


@app.command()
def init(
    file: Annotated[Path, Argument(help="The policy file to write.")] = Path("policy.yaml"),
    schema_only: Annotated[
        bool, Option("--schema-only", help="Only write the file's JSON Schema anew.")
    ] = False,
    application: App = None,
) -> None:
    """Write a policy file to start from, and its JSON Schema for editors."""
    from chatomon.studio.commands.init import write_starter

    with _one_line_errors():
        write_starter(file, schema_only=schema_only, app=application)


@app.command()
def check(target: Target, tenant: Tenant = None, application: App = None) -> None:
    """Validate a policy, and say in plain sentences what it does for each tenant."""
    from chatomon.studio.commands.check import describe_policy
    from chatomon.studio.target import load_atom

    with _one_line_errors():
        describe_policy(load_atom(target, app=application, runs=False), tenant)


@app.command()
def chat(
    target: Target,
    tenant: Tenant = None,
    trail: Annotated[bool, Option(help="Show what the orbitals did in each turn.")] = True,
    application: App = None,
    model: Model = None,
    base_url: BaseUrl = None,
) -> None:
    """Talk to an atom in the terminal, with its real model and tools."""
    from chatomon.studio.commands.chat import talk
    from chatomon.studio.target import load_atom

    with _one_line_errors():
        atom = load_atom(target, app=application, model=model, base_url=base_url)
        talk(atom, tenant, show_trail=trail)


@app.command("eval")
def evaluate(
    target: Target,
    cases: Annotated[Path, Argument(help="CSV or JSON Lines, with text and expected.")],
    json: Annotated[Path | None, Option(help="Save the run here.")] = None,
    html: Annotated[Path | None, Option(help="Write a report with charts here.")] = None,
    compare: Annotated[Path | None, Option(help="A saved run to show changes against.")] = None,
    min_precision: Threshold = None,
    min_recall: Threshold = None,
    min_mask_recall: Threshold = None,
    min_accuracy: Threshold = None,
    with_shadows: Annotated[
        bool, Option("--with-shadows", help="Count shadow orbitals as if they were enforced.")
    ] = False,
    concurrency: Annotated[int, Option(min=1, max=1000, help="Cases in flight at once.")] = 8,
    show: Annotated[int, Option(min=0, help="The most misses and changes to print.")] = 20,
    application: App = None,
    model: Model = None,
    base_url: BaseUrl = None,
) -> None:
    """Run labelled messages through an atom's chains, without its nucleus."""
    from chatomon.studio.commands.evaluate import run_evaluation
    from chatomon.studio.target import load_atom

    with _one_line_errors():
        status = run_evaluation(
            load_atom(target, app=application, model=model, base_url=base_url),
            cases,
            json_path=json,
            html_path=html,
            earlier_path=compare,
            thresholds={
                "precision": min_precision,
                "recall": min_recall,
                "mask_recall": min_mask_recall,
                "accuracy": min_accuracy,
            },
            with_shadows=with_shadows,
            concurrency=concurrency,
            most_rows=show,
        )
    raise Exit(status)


@app.command()
def report(
    files: Annotated[list[Path], Argument(help="Logs from a JsonLinesSink.")],
    unanswered: Annotated[
        bool, Option("--unanswered", help="List the turns that were not answered.")
    ] = False,
    outcome: Annotated[Several, Option(help="List the turns with this outcome.")] = None,
    orbital: Annotated[Several, Option(help="List the turns that this orbital ended.")] = None,
    reason: Annotated[Several, Option(help="List the turns that ended for this reason.")] = None,
    id: Annotated[Several, Option(help="List this turn, or this conversation's turns.")] = None,
    atom: Annotated[Several, Option(help="Read only this atom's turns.")] = None,
    metadata: Annotated[Several, Option(help="Read only turns with this KEY=VALUE.")] = None,
    since: Annotated[str | None, Option(help="Read from this time (UTC), or age: 2h, 7d.")] = None,
    until: Annotated[str | None, Option(help="Read up to this time, or age.")] = None,
    show: Annotated[int, Option(min=0, help="The most turns to list, from the latest.")] = 50,
    trail: Annotated[bool, Option("--trail", help="List turns with all their checks.")] = False,
    json: Annotated[bool, Option("--json", help="Write the turns' reports, as a log.")] = False,
) -> None:
    """Summarise audit logs, or list the turns that were not answered."""
    from chatomon.studio.commands.report import report_logs
    from chatomon.studio.commands.turn_list import TurnFilter, moment

    with _one_line_errors():
        chosen = TurnFilter(
            unanswered=unanswered,
            outcomes=outcome or (),
            orbitals=orbital or (),
            reasons=reason or (),
            ids=id or (),
            atoms=atom or (),
            metadata=metadata or (),
            since=moment("--since", since),
            until=moment("--until", until),
        )
        report_logs(files, chosen, most_turns=show, with_trail=trail, as_json=json)


@app.command()
def studio(
    target: Annotated[str | None, Argument(help=f"{_TARGET} By default, a demo.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="By default, a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    application: App = None,
    model: Model = None,
    base_url: BaseUrl = None,
) -> None:
    """Open a page on which to see turns, tune the chain and save tests."""
    from chatomon.studio.web import serve

    with _one_line_errors():
        serve(
            target, port=port, open_browser=browser, app=application, model=model, base_url=base_url
        )


@app.command()
def serve(
    policy: Annotated[Path, Argument(help="The policy file. Changes to it are taken up.")],
    upstream: Annotated[
        str, Option(help="The model's base URL. Its key is read from CHATOMON_UPSTREAM_KEY.")
    ],
    host: Annotated[str, Option(help="Any address but loopback needs --keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    keys: Annotated[Path | None, Option(help="A TOML file of clients' keys and tenants.")] = None,
    judge_model: Annotated[
        str | None, Option(help="The model that judges ask. By default, each request's own.")
    ] = None,
    vault: Annotated[
        str | None, Option(help="A SQLite file or a Redis URL, for values behind placeholders.")
    ] = None,
    reports: Annotated[Path | None, Option(help="Append each turn's report to this file.")] = None,
    log_turns: Annotated[bool, Option("--log-turns", help="Log a line for each turn.")] = False,
    workers: Annotated[int, Option(min=1, max=256, help="Processes.")] = 1,
    max_requests: Annotated[int, Option(min=1, help="In flight at once, in each worker.")] = 1000,
    max_body_mb: Annotated[int, Option(min=1, help="The size of a request.")] = 50,
    timeout: Annotated[int, Option(min=1, help="Seconds that the upstream may be silent.")] = 600,
    shutdown_timeout: Annotated[
        int, Option(min=0, help="Seconds that requests get to finish, on SIGTERM or Ctrl-C.")
    ] = 25,
    application: App = None,
) -> None:
    """Guard an OpenAI-compatible endpoint with a policy, for programs in any language."""
    from chatomon.studio.commands.serve import run_gateway

    with _one_line_errors():
        run_gateway(
            policy=policy,
            upstream=upstream,
            host=host,
            port=port,
            keys=keys,
            judge_model=judge_model,
            vault=vault,
            reports=reports,
            log_turns=log_turns,
            workers=workers,
            max_requests=max_requests,
            max_body_mb=max_body_mb,
            timeout=timeout,
            shutdown_timeout=shutdown_timeout,
            app=application,
        )
