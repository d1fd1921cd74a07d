"""A cache between a plain client and the model, where an application can have middleware."""

import json

import aiohttp
from aiohttp import web

from chatomon.conformance.server.transport import Listener, json_response


class CacheProxy(Listener):
    """Runs the model hooks of `hooks`, a `Middleware`, around each request to `upstream`."""

    def __init__(self, upstream):
        super().__init__(self.handle)
        self.upstream, self.hooks = upstream, None
        self.url = f"http://127.0.0.1:{self.port}/v1"

    async def handle(self, request):
        body = await request.json()
        try:
            text = self.hooks.before_model()
        except ConnectionError as error:
            return json_response(500, {"error": {"message": str(error)}})
        if text is None:
            url = f"{self.upstream}/chat/completions"
            async with aiohttp.request("POST", url, json=body) as response:
                answer = await response.read()
            if (text := self.hooks.after_model()) is None:
                kind = response.content_type
                return web.Response(status=response.status, body=answer, content_type=kind)
        return self.reply(text, body["stream"])

    def reply(self, text, streamed):
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": message}
        completion = {"choices": [choice], **self.hooks.reply_metadata}
        if not streamed:
            return json_response(200, completion)
        events = f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")
