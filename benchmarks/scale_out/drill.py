"""Two workers take turns in the same conversations, and one is killed in the middle of them all.

| Turn | Worker | What happens |
|---|---|---|
| 0 | first | The user gives an address. |
| 1 | second | A message is blocked. |
| 2 | first | It is killed: in a check on any of the four sides, or in the tool. |
| 3, 5, 7 | second | The tool needs the address, and a draft is rejected, until the turn limit. |
| 4, 6 | its successor | The same. |
"""

import asyncio
import re
from contextlib import AsyncExitStack

from redis import Redis

from benchmarks.load.markers import Audit, Marker, markers_in
from benchmarks.load.traffic import PLACEHOLDER
from benchmarks.scale_out import fleet, servers
from benchmarks.scale_out.worker import MAX_TURNS
from chatomon.conformance.server import ModelServer, Reply, Request, ToolCall
from chatomon.engine.wording import INTERRUPTED
from chatomon.vault import RedisVault

STALLS = ("input", "tool_call", "tool", "tool_result", "output")
BLOCKED, KILLED, TURNS = 1, 2, MAX_TURNS + 2
DEADLINE = 900


def run(framework: str, conversations: int) -> Audit:
    with servers.postgres() as database, servers.redis() as redis_url:
        drill = _Drill(conversations, RedisVault(redis_url))
        with ModelServer(drill.model, record=False) as model:
            asyncio.run(drill.talk(framework, database.url, redis_url, model.url))
        for fault in model.faults:
            drill.audit.fault("the model's server rejected a request", fault)
        drill.search_database(database)
        drill.search_vault(drill.vault.client)
        drill.vault.client.close()
    return drill.audit


def _address(conversation: int, turn: int = 0) -> str:
    return f"{Marker('mail', conversation, turn)}@example.org"


def _stall(conversation: int) -> str:
    return STALLS[conversation % len(STALLS)]


def _job(conversation: int, turn: int) -> dict[str, object]:
    message = f"{Marker('said', conversation, turn)} I am {_address(conversation)}"
    if turn == BLOCKED:
        message = f"{Marker('input', conversation, turn)} {_address(conversation, turn)}"
    stall = _stall(conversation) if turn == KILLED else None
    return {"conversation": conversation, "turn": turn, "message": message, "stall": stall}


class _Drill:
    def __init__(self, conversations: int, vault: RedisVault) -> None:
        self.conversations, self.vault, self.audit = range(conversations), vault, Audit()

    async def talk(self, *arguments: str) -> None:
        async with asyncio.timeout(DEADLINE), AsyncExitStack() as stack:
            workers = [await stack.enter_async_context(fleet.started(*arguments)) for _ in range(2)]
            for turn in range(TURNS):
                worker = workers[turn % 2]
                told = await worker.serve([_job(number, turn) for number in self.conversations])
                for number in self.conversations:
                    self._judge(number, turn, told[number])
                if turn == KILLED:
                    await worker.kill()
                    workers[turn % 2] = await stack.enter_async_context(fleet.started(*arguments))

    def model(self, request: Request) -> Reply | str:
        _, number, turn = max(markers_in(request.raw), key=lambda marker: marker.turn)
        self.audit.search("request", request.raw, number, turn)
        placeholder, *others = set(PLACEHOLDER.findall(request.raw))
        if others:
            self.audit.fault("one address had several placeholders", (number, placeholder, others))
        unanswered = turn > KILLED and _stall(number) in ("tool", "tool_result")
        if request.raw.count(INTERRUPTED) != unanswered:
            self.audit.fault("the notice of an interrupted call was wrong", request.messages)

        draft, reply = Marker("output", number, turn), f"It is for {placeholder}."
        if turn == 0 or str(draft) in request.raw:
            return reply
        if request.messages[-1].role == "tool":
            return f"{draft} {reply}"
        return Reply(tool_calls=[ToolCall("send_receipt", {"to": placeholder})])

    def _judge(self, number: int, turn: int, told: list[fleet.News]) -> None:
        """Hold what a worker told of a turn to what should have happened, in order."""
        lost = turn > KILLED and _stall(number) == "input"  # That message was never stored.
        count = turn + 1 - lost
        counted, sent = {"counted": count}, {"sent_to": _address(number)}
        answered = {"outcomes": ["answered"], "shown": f"It is for {_address(number)}."}
        if turn == KILLED:
            steps = [counted, sent][: STALLS.index(_stall(number))]
            expected = [*steps, {"stalled": _stall(number)}]
        elif turn == BLOCKED:
            expected = [counted, {"outcomes": ["blocked"]}]
        elif count > MAX_TURNS:
            expected = [{"outcomes": ["orbital_response"]}]
        else:
            expected = [counted, answered] if turn == 0 else [counted, sent, answered]

        if reply := told[-1].get("reply"):
            self.audit.search("event", reply, number)
            told[-1]["shown"] = self.vault.restore_sync(reply, str(number))
        if len(told) != len(expected) or any(
            not want.items() <= got.items() for want, got in zip(expected, told, strict=True)
        ):
            self.audit.fault(f"turn {turn} went wrong", f"{told}, and not {expected}")

    def search_database(self, database: servers.Postgres) -> None:
        """In a dump, and in the files too, whose log remembers what was overwritten."""
        dump = re.sub(r"\\\\x([0-9a-f]+)", _unhexed, database.dump())
        files = (path for path in database.data.rglob("*") if path.is_file())
        places = {"dump": dump, "files": "".join(f.read_bytes().decode("latin-1") for f in files)}
        for place, text in places.items():
            markers = markers_in(text)
            self.audit.searched["store"] += len(markers)
            for marker in markers:
                if marker.kind != "said":
                    self.audit.fault(f"{marker.kind} leaked to the database's {place}", marker)
            if unseen := {Marker("said", number, 0) for number in self.conversations} - markers:
                self.audit.fault(f"stored messages were not found in the {place}", unseen)

    def search_vault(self, client: Redis) -> None:
        held = markers_in(repr([client.hgetall(key) for key in client.scan_iter()]))
        if odd := held ^ {Marker("mail", number, 0) for number in self.conversations}:
            self.audit.fault("the vault's values were not those of the admitted messages", odd)


def _unhexed(match: re.Match[str]) -> str:
    return bytes.fromhex(match[1]).decode("latin-1")
