"""The orbitals, tool and model that act the plans out. One set serves every conversation."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from benchmarks.load.markers import Audit, markers_in
from benchmarks.load.plan import Plan, scripted
from chatomon import Atom, Orbital, OrbitalContext, Parallel, TurnReport, Verdict, When, orbital
from chatomon.conformance.server import Reply, Request, ToolCall
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault

PATIENCE = 900
"""Seconds. A thousand conversations on one core keep each other waiting."""
PLACEHOLDER = re.compile(r"\[EMAIL_[a-z]+\]")


class Live:
    """A turn under way."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.steps = 0
        self.checked = False
        self.on_moment: Callable[[], object] | None = None

    def step(self) -> None:
        if self.steps == self.plan.moment and self.on_moment:
            self.on_moment()
        self.steps += 1


class Traffic:
    def __init__(self) -> None:
        self.audit = Audit()
        self.turns: dict[tuple[int, int], Live] = {}
        self.reports: defaultdict[tuple[int, int], list[TurnReport]] = defaultdict(list)
        self.tool_runs: Counter[tuple[int, int]] = Counter()
        self.vault = MemoryVault()
        self.track = self.vault.reveal(self._tool())
        self._owners: dict[str, int] = {}
        self._pii = PIIOrbital(vault=self.vault, timeout=PATIENCE)
        slow, judge = Slow(self), Judge(self)
        hangs = When(lambda ctx: self.verdict_for(ctx) == "hang", Hangs(self, timeout=0.02))

        @orbital(timeout=PATIENCE)
        def slow_in_a_thread(ctx: OrbitalContext) -> Verdict:
            time.sleep(self.live(ctx).plan.delay)
            return Verdict.allow()

        self._chain = [Parallel(slow, slow_in_a_thread), hangs, judge]
        self._streaming_chain = [slow, hangs, judge]

    def atom(self, connector: Any, *, tools: bool) -> Atom[Any]:
        return Atom(
            name="load",
            connector=connector,
            input_orbitals=[self._pii, *self._chain],
            output_orbitals=self._streaming_chain,
            tool_call_orbitals=self._chain if tools else (),
            tool_result_orbitals=self._chain if tools else (),
            max_retries=3,
            on_turn=self._collect,
            report_metadata=["turn"],
        )

    def live(self, ctx: OrbitalContext) -> Live:
        return self.turns[ctx.metadata["turn"]]

    def verdict_for(self, ctx: OrbitalContext) -> str:
        plan = self.live(ctx).plan
        marked = plan.marker(ctx.side) in ctx.message
        return getattr(plan, ctx.side) if marked or plan.keeps(ctx.side) else "allow"

    def model(self, request: Request) -> Reply:
        """The server's script. It knows the turn only by the markers in the request."""
        markers = markers_in(request.raw)
        latest = max(markers, key=lambda marker: marker.turn)
        plan = self.turns[latest.conversation, latest.turn].plan
        self.audit.search("request", request.raw, plan.conversation, plan.turn)
        placeholders = PLACEHOLDER.findall(request.raw)
        for placeholder in placeholders:
            if self._owners.setdefault(placeholder, plan.conversation) != plan.conversation:
                self.audit.fault("a placeholder crossed conversations", placeholder)

        if plan.input == "guided":
            return Reply(f"{plan.marker('said')} I cannot help with that.", delay=plan.delay)
        said = plan.marker("said")
        calls = (call for message in request.messages for call in message.tool_calls)
        if plan.tool_call and not any(said in call.arguments_json for call in calls):
            asked = next(m.text for m in request.messages if said in m.text)
            arguments = {
                "parcel": plan.text("tool_call", clean=plan.marker("tool_call") in request.raw),
                "notify": asked.split()[-1],
            }
            return Reply(tool_calls=[ToolCall("track", arguments)], delay=plan.delay)
        mended = plan.marker("output") in request.raw and not plan.stubborn
        text = f"{plan.text('output', clean=mended)} will arrive soon."
        if plan.fault != "model_error":
            return Reply(text, delay=plan.delay, chunk_delay=plan.delay)
        return Reply(text, break_at=2) if plan.moment % 2 else Reply(error="The model is down.")

    def _tool(self) -> Callable[..., Any]:
        async def track(parcel: str, notify: str) -> str:
            """Find a parcel, and email where it is."""
            (key,) = {(m.conversation, m.turn) for m in markers_in(parcel)}
            live = self.turns[key]
            self.tool_runs[key] += 1
            self.audit.search("tool", f"{parcel} {notify}", *key)
            if notify != live.plan.email:
                self.audit.fault("the tool was not given the user's address", notify)
            live.step()
            await asyncio.sleep(live.plan.delay)
            return f"{live.plan.text('tool_result')} was sent to {notify}"

        return track

    async def _collect(self, report: TurnReport) -> None:
        await asyncio.sleep(0)
        conversation, turn = report.metadata["turn"]
        if report.conversation_id != str(conversation):
            self.audit.fault("a report crossed conversations", report)
        self.audit.search("event", repr(report), conversation)
        self.reports[conversation, turn].append(report)


class _Scripted(Orbital):
    calls_model = False

    def __init__(self, traffic: Traffic, timeout: float = PATIENCE) -> None:
        super().__init__(timeout=timeout)
        self.traffic = traffic

    def settled(self, text: str) -> int:
        """A harmless reply streams word by word, so that there is a stream to abandon."""
        return text.rfind(" ") + 1 if text.startswith("said") else 0


class Slow(_Scripted):
    async def check(self, ctx: OrbitalContext) -> Verdict:
        live = self.traffic.live(ctx)
        live.checked = True
        live.step()
        await asyncio.sleep(live.plan.delay)
        return Verdict.allow()


class Hangs(_Scripted):
    async def check(self, ctx: OrbitalContext) -> Verdict:
        await asyncio.Event().wait()
        return Verdict.allow()


class Judge(_Scripted):
    async def check(self, ctx: OrbitalContext) -> Verdict:
        plan = self.traffic.live(ctx).plan
        secret, guidance = plan.marker(ctx.side), plan.marker("guide")
        known = repr([list(ctx.history), ctx.tool_results, ctx.annotations])
        self.traffic.audit.search(
            "check", known + ctx.message.replace(secret, ""), plan.conversation
        )
        verdict, edit = self.traffic.verdict_for(ctx), ctx.message.replace(secret, "[edited]")
        if verdict == "allow":
            return Verdict.allow(annotations={"user": plan.marker("said")})
        return scripted(verdict, edit=edit, guidance=guidance, reply=plan.marker("said"))
