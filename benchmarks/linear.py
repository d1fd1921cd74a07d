"""Whether each text orbital's cost is linear from 10 kB to 1 MB, whole and streamed.

Prints CPU time for each character at each size, and fails if it grows more than threefold: a
quadratic cost would grow a hundredfold. Also compares a list of 10 words with one of 10,000.

    python benchmarks/linear.py                # everything, which takes some minutes
    python benchmarks/linear.py links words    # some of it
"""

import argparse
import asyncio
import random
import string
import sys
from collections.abc import AsyncIterator, Callable
from time import process_time

from chatomon import Atom, Orbital, orbitals
from chatomon.connectors.function import FunctionConnector

SIZES = (10_000, 100_000, 1_000_000)
MOST_GROWTH = 3
CHUNK = 64
NO_TIMEOUT = 3600

PROSE = "Your parcel left our depot on Monday, and it should reach you within 3 days. Thanks! "
COMMON = {
    "prose": PROSE,
    "all digits": "1234567890",
    "no spaces": "abcdefghij",
    "all spaces": " ",
    "Chinese": "我的包裹什么时候到",
    "escapes": "\\n%2540&amp;\x1b[1m ",
    "backslashes": "\\",
}

# For each orbital: how to make it, and texts to repeat that match it, or nearly do.
CASES: dict[str, tuple[Callable[[], Orbital], dict[str, str]]] = {
    "pii": (
        lambda: orbitals.PIIOrbital(timeout=NO_TIMEOUT),
        {
            "matches": "kim@example.org +44 20 7946 0958, ",
            "spaced digits": "12 34 ",
            "near emails": "a.b@",
            "near addresses": "1.2:a:",
            "near IBANs": "GB00 ",
            "card groups": "4111 ",
            "table": "name,ssn\nKim,536221847\n",
            "one row": "phone,5550172,",
            "JSON": '{"id": 1234567, "phones": ["5550172"]}, ',
            "open lists": '"a": [1234567, ',
            "keys": "a:1234567 ",
        },
    ),
    "fields": (
        lambda: orbitals.PIIOrbital(
            types=["DATE_OF_BIRTH"], fields={"member_no": "MEMBER_ID"}, timeout=NO_TIMEOUT
        ),
        {
            "matches": "member_no: A7, born 3 May 1990\n",
            "near keys": "member_no:",
            "near tags": "<a>",
            "open quotes": "a='b=\"",
        },
    ),
    "secrets": (
        lambda: orbitals.SecretsOrbital(timeout=NO_TIMEOUT),
        {
            "matches": "db://kim:pw@host ",
            "near keys": "sk-",
            "near JWTs": "eyJ-",
            "near labels": "api_key=",
            "passwords": "password=a1b2c3 ",
            "near sentences": "password for a ",
            "near commands": "curl mysql ",
            "open quotes": 'key=\\"',
            "near URLs": "://a:b",
            "near blocks": "-----BEGIN " + "PRIVATE KEY----- ",
        },
    ),
    "words": (
        lambda: orbitals.WordsOrbital(
            ["rat", "a a a a b", "包裹丢"], action="mask", timeout=NO_TIMEOUT
        ),
        {"matches": "rat ", "near phrases": "a ", "marks": "\u0301\u0323"},
    ),
    "pattern": (
        lambda: orbitals.PatternOrbital(r"\bT-\d+\b", action="mask", timeout=NO_TIMEOUT),
        {"matches": "T-12 ", "near matches": "T-"},
    ),
    "links": (
        lambda: orbitals.LinksOrbital(["example.com"], timeout=NO_TIMEOUT),
        {
            "matches": "[a](https://other.org) ",
            "listed": "https://example.com/",
            "listed, bare": "example.com,",
            "near domains": "a.",
            "near schemes": "a://",
            "near targets": "](",
            "open targets": "]( ",
            "attributes": "src=",
            "entities": "&#47;",
        },
    ),
    "invisible": (
        lambda: orbitals.InvisibleTextOrbital(timeout=NO_TIMEOUT),
        {"matches": "a\u200b", "emoji": "👨\u200d", "joiners": "\u200d"},
    ),
    "length": (lambda: orbitals.MessageLengthOrbital(max_chars=2 * SIZES[-1]), {}),
    "topic": (
        lambda: orbitals.TopicOrbital([PROSE], threshold=-1, max_chars=10**7, timeout=NO_TIMEOUT),
        {},
    ),
}


async def cost(orbital: Orbital, text: str, *, streamed: bool) -> float:
    """CPU microseconds for each character of a turn, the least of a few tries if it is short."""

    async def model(_: object) -> AsyncIterator[str]:
        step = CHUNK if streamed else len(text)
        for start in range(0, len(text), step):
            yield text[start : start + step]

    side = "output" if "output" in orbital.sides else "input"
    reports, message = [], text if side == "input" else "Hello"
    chain = {f"{side}_orbitals": [orbital]}
    agent = Atom(
        name="bot", connector=FunctionConnector(model), on_turn=reports.append, **chain
    ).build()
    tries = []
    while len(tries) < 3 and sum(tries) < 0.1:
        began = process_time()
        if streamed:
            async for _ in agent.stream(message):
                pass
        else:
            await agent.run(message)
        tries.append(process_time() - began)
    if reports[-1].outcome != "answered":
        raise RuntimeError(f"{orbital.name} ended the turn as {reports[-1].outcome}.")
    return min(tries) / len(text) * 1e6


async def is_linear(name: str, sizes: tuple[int, ...], verbose: bool) -> bool:
    """Print the cost of prose, that of the dearest text, and the worst growth."""
    make, own = CASES[name]
    orbital, longest, worst = make(), {}, 0.0
    for label, unit in (COMMON | own).items():
        for way in ("whole", "streamed") if "output" in orbital.sides else ("whole",):
            texts = ("A " + (unit * (size // len(unit) + 1))[:size] for size in sizes)
            costs = [await cost(orbital, text, streamed=way == "streamed") for text in texts]
            longest[f"{label}, {way}"], worst = costs[-1], max(worst, costs[-1] / costs[0])
            if verbose:
                print(f"  {label}, {way}:", *(f"{figure:.3f}" for figure in costs), flush=True)
    prose, dearest = longest["prose, whole"], max(longest, key=longest.__getitem__)
    print(f"{name:10}{prose:8.2f}{worst:8.1f}{longest[dearest]:10.1f}  {dearest}", flush=True)
    return worst <= MOST_GROWTH


async def list_size_is_free() -> bool:
    letters = random.Random(0)
    words = ["".join(letters.choices(string.ascii_lowercase, k=8)) for _ in range(10_000)]
    few, many = [
        await cost(orbitals.WordsOrbital(words[:count]), PROSE * 1000, streamed=False)
        for count in (10, 10_000)
    ]
    print(f"10 words: {few:.3f} µs a character; 10,000 words: {many:.3f}")
    return many <= 1.5 * few


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true", help="stop at 100 kB")
    parser.add_argument("--verbose", action="store_true", help="print every text's figures")
    options = parser.parse_args()
    if unknown := set(options.names) - CASES.keys():
        parser.error(f"no such orbital: {', '.join(sorted(unknown))}")
    names, sizes = options.names or list(CASES), SIZES[:2] if options.quick else SIZES
    print(f"CPU µs a character, at {sizes[-1]:,} characters")
    print(f"{'':10}{'prose':>8}{'growth':>8}{'dearest':>10}")
    failed = [name for name in names if not await is_linear(name, sizes, options.verbose)]
    if "words" in names and not await list_size_is_free():
        failed.append("10,000 words")
    print(f"Failed: {', '.join(failed)}" if failed else "All linear.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
