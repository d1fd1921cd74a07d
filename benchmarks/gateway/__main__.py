"""Measure the gateway. `python -m benchmarks gateway` runs this where only loopback exists."""

import argparse
import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gateway import overhead, servers, streams


async def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="of 10 requests; 0 skips LiteLLM")
    parser.add_argument("--streams", type=int, default=500, help="open at once")
    parser.add_argument("--waves", type=int, default=80, help="of streams; 0 skips them")
    options = parser.parse_args()
    with servers.model() as model, TemporaryDirectory() as name:
        if options.rounds:
            print(await overhead.measure(model, Path(name), options.rounds), end="\n\n", flush=True)
        if options.waves:
            print(await streams.measure(model, Path(name), options.streams, options.waves))


asyncio.run(main())
