"""What the page can ask for. Each action is a POST of its keywords as JSON."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from typing import Any, Literal

from pydantic import ValidationError, validate_call
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from chatomon.errors import ChatomonError
from chatomon.schemas import Side
from chatomon.studio.web import demo, saving, timeline
from chatomon.studio.web.atom_view import catalogue
from chatomon.studio.web.conversation import ConversationTurn
from chatomon.studio.web.evaluation_state import EvaluationState
from chatomon.studio.web.export import export
from chatomon.studio.web.failures import describe_error
from chatomon.studio.web.studio import Section, Studio
from chatomon.studio.web.tuning import Mode, TunedAtom, Tuning

_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
_REPORT_STYLE = (
    "<style>:root {{ color-scheme: {} }} h1 {{ font-size: 1.1rem }} "
    "body {{ padding: 1.1rem 1.25rem; font: 14px/1.5 Inter, system-ui, sans-serif }}</style>"
)


class Actions:
    """Each public method is the endpoint `POST /api/<name>`."""

    def __init__(self, studio: Studio) -> None:
        self._studio, self._working_copy = studio, studio.working_copy

    async def changes(self, known: dict[Section, int]) -> dict[str, Any]:
        return self._studio.changes(known)

    async def send(self, message: str) -> None:
        self._studio.send(message)

    async def resume(self, pause: int, approved: list[bool]) -> None:
        self._studio.resume(pause, approved)

    async def again(self, turn: int) -> None:
        self._studio.again(turn)

    async def replay(self) -> None:
        self._studio.replay()

    async def stop(self) -> None:
        await self._studio.stop()

    async def new(self) -> None:
        self._studio.open("Conversation")

    async def show(self, conversation: int) -> None:
        self._studio.show(conversation)

    async def turn(self, turn: int) -> dict[str, Any]:
        return timeline.detail(self._studio.turn(turn))

    async def catalogue(self) -> list[dict[str, Any]]:
        return await asyncio.to_thread(catalogue)

    async def starters(self) -> dict[str, Any] | None:
        is_demo = self._working_copy.target.spec == demo.TARGET
        return {"messages": demo.MESSAGES, "cases": demo.CASES} if is_demo else None

    async def instruct(self, instructions: str) -> None:
        await self._tune(lambda tuned: tuned.instruct(instructions))

    async def metadata(self, metadata: dict[str, Any]) -> None:
        await self._working_copy.set_metadata(metadata)
        self._studio.mark_changed("atom")

    async def switch(self, side: Side, key: str, mode: Mode) -> None:
        await self._tune(lambda tuned: tuned.switch(side, key, mode))

    async def move(self, side: Side, key: str, by: Literal[-1, 1], whole_stage: bool) -> None:
        await self._tune(lambda tuned: tuned.move(side, key, by, whole_stage))

    async def configure(
        self, key: str, entries: dict[str, str], replaced: Sequence[str] = ()
    ) -> None:
        await self._tune(lambda tuned: tuned.configure(key, entries, replaced))

    async def add(self, side: Side, kind: str, entries: dict[str, str]) -> None:
        await self._tune(lambda tuned: tuned.add(side, kind, entries))

    async def place(self, side: Side, key: str) -> None:
        await self._tune(lambda tuned: tuned.place(side, key))

    async def remove(self, side: Side, key: str) -> None:
        await self._tune(lambda tuned: tuned.remove(side, key))

    async def reset(self) -> None:
        await self._tune(lambda tuned: TunedAtom(tuned.source, Tuning()))

    async def undo(self) -> None:
        await self._working_copy.undo()
        self._studio.mark_changed("atom", "chat")

    async def export(self) -> str:
        working_copy = self._working_copy
        return export(working_copy.tuned, working_copy.target, working_copy.tenant)

    async def policy_diff(self) -> dict[str, Any]:
        await self._studio.reload_if_changed()
        edit = await self._working_copy.policy_edit()
        return {"hunks": await asyncio.to_thread(edit.hunks), "digest": edit.digest}

    async def save_policy(self, digest: str) -> None:
        await self._studio.save_policy(digest)

    async def preview(self, turn: int | None = None, path: str | None = None) -> dict[str, Any]:
        given = self._turns(turn), self._working_copy, path
        return asdict(await asyncio.to_thread(saving.preview, *given))

    async def save(self, path: str, code: str, turn: int | None = None) -> None:
        given = self._turns(turn), self._working_copy, path
        await asyncio.to_thread(saving.save, *given, code)

    async def evaluate(self, with_shadows: bool) -> None:
        self._studio.evaluate(await asyncio.to_thread(self._evaluation().again), with_shadows)

    async def open_case(self, line: int) -> None:
        self._studio.open_case(self._evaluation().case(line))

    async def send_case(self, line: int) -> None:
        self._studio.send_case(self._evaluation().message_case(line))

    async def _tune(self, change: Callable[[TunedAtom], TunedAtom]) -> None:
        await self._working_copy.tune(change)
        self._studio.mark_changed("atom", "chat")

    def _turns(self, turn: int | None) -> list[ConversationTurn]:
        return list(self._studio.conversation.turns) if turn is None else [self._studio.turn(turn)]

    def _evaluation(self) -> EvaluationState:
        if self._studio.evaluation is None:
            raise ChatomonError("Load a case file first.")
        return self._studio.evaluation


def routes(studio: Studio) -> list[Route]:
    async def report(request: Request) -> Response:
        page = studio.evaluation.page if studio.evaluation else ""
        page += _REPORT_STYLE.format("dark" if "dark" in request.query_params else "light")
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        return HTMLResponse(page.encode(errors="replace"), headers=headers)

    async def cases(request: Request) -> None:
        name, data = request.query_params.get("name", "cases"), await request.body()
        modified = request.query_params.get("modified", "")
        folder = studio.working_copy.target.folder
        evaluation = await asyncio.to_thread(EvaluationState.uploaded, name, data, modified, folder)
        studio.evaluate(evaluation, request.query_params.get("with_shadows") == "true")

    actions = Actions(studio)
    names = (name for name in vars(Actions) if not name.startswith("_"))
    posts = {"cases": cases} | {name: _from_json(getattr(actions, name)) for name in names}
    return [
        Route("/api/report", report),
        *(Route(f"/api/{name}", _to_json(post), methods=["POST"]) for name, post in posts.items()),
    ]


Post = Callable[[Request], Awaitable[Any]]


def _from_json(action: Callable[..., Awaitable[Any]]) -> Post:
    validated = validate_call(action)

    async def post(request: Request) -> Any:
        try:
            keywords = json.loads(await request.body())
        except (ValueError, RecursionError):
            keywords = None
        if not isinstance(keywords, dict):
            raise ChatomonError("The request's body must be a JSON object.")
        return await validated(**keywords)

    return post


def _to_json(post: Post) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            status, body = 200, {"result": await post(request)}
        except ValidationError as error:
            fault = error.errors()[0]
            status, body = 400, {"error": f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."}
        except Exception as error:  # The user's constructors and config() run in here too.
            status = 400 if isinstance(error, ChatomonError) else 500
            body = {"error": describe_error(error)}
        return Response(json.dumps(body), status, media_type="application/json")

    return endpoint
