"""One conversation with the courier's bot, in each framework side by side."""

import argparse
import asyncio
import os
from collections import defaultdict
from dataclasses import dataclass

from chatomon import TurnReport
from chatomon.conformance.server import ModelServer
from examples.connectors import FRAMEWORKS, Endpoint
from examples.courier import script
from examples.courier.bot import TOOLS, courier, courier_from_policy


@dataclass
class Transcript:
    turns: list[str]
    stored: str


async def converse(framework: str, endpoint: Endpoint, stream: bool, policy: bool) -> Transcript:
    make = courier_from_policy if policy else courier
    chat, turns = make(FRAMEWORKS[framework](endpoint, TOOLS)).chat(), []
    for message in script.CUSTOMER:
        if stream:
            reply = "".join([text async for text in chat.stream(message)])
        else:
            reply = (await chat.send(message)).text
        assert chat.report
        turns.append(f"bot: {reply}\n{what_happened(chat.report)}")
    return Transcript(turns, "\n".join(f"{m.role}: {m.content}" for m in await chat.history()))


def what_happened(report: TurnReport) -> str:
    acted = [f"{r.side} {r.action} ({r.reason})" for r in report.results if r.action != "allow"]
    return f"[{report.outcome}] {', '.join(acted)}".rstrip()


def show_side_by_side(texts: dict[str, str]) -> None:
    """Frameworks that gave the same text share one copy of it."""
    agreeing = defaultdict(list)
    for framework, text in texts.items():
        agreeing[text].append(framework)
    for text, frameworks in agreeing.items():
        print(f"  {' = '.join(frameworks)}", *text.splitlines(), sep="\n    ")


async def main(options: argparse.Namespace) -> None:
    if not options.base_url:
        print("This uses a scripted model. For a real one, pass --base-url and --model.")
    transcripts = {}
    for framework in options.framework or FRAMEWORKS:
        with ModelServer(script.MODEL) as scripted:
            key = os.environ.get("OPENAI_API_KEY") if options.base_url else None
            url = options.base_url or scripted.openai_url
            endpoint = Endpoint(url, options.model, key or "none", options.max_tokens)
            transcripts[framework] = await converse(
                framework, endpoint, options.stream, options.policy
            )
    for number, message in enumerate(script.CUSTOMER):
        print(f"\nCustomer: {message}")
        show_side_by_side({name: said.turns[number] for name, said in transcripts.items()})
    print("\nStored history")
    show_side_by_side({name: said.stored for name, said in transcripts.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m examples.courier", description=__doc__)
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint; reads OPENAI_API_KEY")
    parser.add_argument("--model", default="default", help="the model's name at that endpoint")
    parser.add_argument("--max-tokens", type=int, default=200)
    parser.add_argument("--framework", action="append", choices=FRAMEWORKS, help="default: all")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--policy", action="store_true", help="take the rules from policy.yaml")
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    asyncio.run(main(parser.parse_args()))
