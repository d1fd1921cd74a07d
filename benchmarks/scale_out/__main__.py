"""Kills one of two workers that share PostgreSQL and Redis. Exits with 1 if anything goes wrong.

uv run --group scale-out python -m benchmarks.scale_out
"""

import argparse
import sys

import tests.conftest  # noqa: F401 - It turns the frameworks' telemetry off, and hides real keys.
from benchmarks.scale_out import drill
from benchmarks.scale_out.worker import FRAMEWORKS


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--framework", choices=FRAMEWORKS, help="by default, each")
    parser.add_argument("--conversations", type=int, default=50)
    options = parser.parse_args()
    failed = False
    for framework in [options.framework] if options.framework else FRAMEWORKS:
        print(f"{framework}: {options.conversations} conversations of {drill.TURNS} turns")
        audit = drill.run(framework, options.conversations)
        print(f"  markers followed: {dict(audit.searched)}")
        for fault in audit.summary():
            print(f"  FAULT: {fault}")
        print(f"  {len(audit.faults)} kinds of fault", flush=True)
        failed = failed or bool(audit.faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
