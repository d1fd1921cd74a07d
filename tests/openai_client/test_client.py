"""Each way of calling the client is guarded, refused, or left as it was."""

import gc
import json
from functools import cached_property

import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion
from pydantic import BaseModel

from chatomon import Atom, ChatomonConfigError, Verdict, turn_scope
from chatomon.conformance.server import Reply, ToolCall
from chatomon.connectors.openai import OpenAIConnector
from chatomon.connectors.openai.protocol import InvalidResponse
from chatomon.engine.wording import REFUSAL
from chatomon.orbitals import JudgeOrbital, PIIOrbital
from tests.openai_client.support import BANNED, KIM, asking, ban, build


class Order(BaseModel):
    note: str


def content(completion):
    return completion.choices[0].message.content


def through_the_helper(client, request):
    with client.chat.completions.stream(**request) as stream:
        return content(stream.get_final_completion())


def through_lines(client, request):
    with client.chat.completions.with_streaming_response.create(**request, stream=True) as response:
        *events, done = filter(None, response.iter_lines())
    assert done == "data: [DONE]"
    return "".join(json.loads(e[6:])["choices"][0]["delta"].get("content", "") for e in events)


def through_extra_body(client, request):
    return content(client.chat.completions.create(**asking("Hello"), extra_body=request))


WAYS = {
    "create": lambda c, r: content(c.chat.completions.create(**r)),
    "parse": lambda c, r: content(c.chat.completions.parse(**r)),
    "beta": lambda c, r: content(c.beta.chat.completions.parse(**r)),
    "stream": through_the_helper,
    "lines": through_lines,
    "raw": lambda c, r: content(c.with_raw_response.chat.completions.create(**r).parse()),
    "raw_parse": lambda c, r: content(c.chat.completions.with_raw_response.parse(**r).parse()),
    "with_options": lambda c, r: content(c.with_options(timeout=9).chat.completions.create(**r)),
    "copy": lambda c, r: content(
        c.copy(http_client=httpx2.Client(verify=False)).copy().chat.completions.create(**r)
    ),
    "post": lambda c, r: content(c.post("chat/completions?a=b", cast_to=ChatCompletion, body=r)),
    "extra_body": through_extra_body,
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_to_a_chat_completion_is_guarded(server, bare, way):
    server.extend(f"Ask {KIM} today.")
    pii = PIIOrbital()
    client = build(bare, input_orbitals=[pii, ban()], output_orbitals=[pii])
    with turn_scope() as scope:
        assert way(client, asking(f"I am {KIM}")) == "Ask [EMAIL] today."
        assert way(client, asking(BANNED)) == REFUSAL
    assert [request.messages[0].text for request in server.requests] == ["I am [EMAIL]"]
    assert [report.outcome for report in scope.reports] == ["answered", "blocked"]


def test_the_users_client_stays_unguarded_and_the_users_messages_unchanged(server, bare):
    server.extend("One.", "Two.")
    client, request = build(bare, input_orbitals=[PIIOrbital()]), asking(KIM)
    completion = client.post("/chat/completions", cast_to=ChatCompletion, body=request)
    bare.chat.completions.create(**request)
    assert [each.mentions(KIM) for each in server.requests] == [False, True]
    masked = {"role": "user", "content": "[EMAIL]"}
    assert completion.chatomon_edits == [{"index": 0, "message": masked}]


@pytest.mark.parametrize("kind", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
async def test_an_azure_client_keeps_its_kind_and_its_paths(server, kind):
    server.extend('{"verdict": "allow"}', f"Ask {KIM}")
    azure = kind(azure_endpoint=server.url, api_key="fake", api_version="2025-01-01")
    atom = Atom(
        name="shop",
        connector=OpenAIConnector(azure, model="small"),
        input_orbitals=[JudgeOrbital("Parcels only.")],
        output_orbitals=[PIIOrbital()],
    )
    client = atom.build().with_options(max_retries=0)
    assert isinstance(client, kind)
    assert (await atom.connector.chat(client).send("When?")).text == "Ask [EMAIL]"
    assert {each.path for each in server.requests} == {"/openai/deployments/small/chat/completions"}
    if closing := client.close():
        await closing


def recording_client(response, **options):
    requests = []

    def answer(request):
        requests.append(request)
        return response(request)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    bare = openai.OpenAI(
        api_key="fake", base_url="http://127.0.0.1/v1", http_client=http, **options
    )
    return bare, requests


def test_headers_travel_both_ways_and_a_retry_is_no_new_run():
    completion = {"choices": [{"message": {"role": "assistant", "content": "Today."}}]}
    responses = [
        httpx2.Response(200, json=completion, headers={"x-request-id": "req_1"}),
        httpx2.Response(429, headers={"retry-after-ms": "1"}),
    ]
    bare, requests = recording_client(lambda request: responses.pop(), max_retries=1)
    with turn_scope() as scope:
        answer = build(bare).chat.completions.create(
            **asking(), extra_headers={"x-trace": "7"}, extra_query={"v": "2"}, timeout=3
        )
    assert (answer._request_id, len(scope.reports)) == ("req_1", 1)
    sent = [(r.headers["x-trace"], r.url.query, r.extensions["timeout"]["read"]) for r in requests]
    assert sent == [("7", b"v=2", 3)] * 2


REFUSED = {
    "responses": lambda c: c.responses.create(model="m", input=BANNED),
    "responses_raw": lambda c: c.with_raw_response.responses.create(model="m", input=BANNED),
    "beta_responses": lambda c: c.beta.responses.create(model="m", input=BANNED),
    "completions": lambda c: c.post("/completions", cast_to=object, body={"prompt": BANNED}),
    "conversations": lambda c: c.conversations.create(),
    "batch": lambda c: c.batches.create(
        endpoint="/v1/chat/completions", input_file_id="f", completion_window="24h"
    ),
    "batch_in_extra_body": lambda c: c.batches.create(
        endpoint="/v1/embeddings",
        input_file_id="f",
        completion_window="24h",
        extra_body={"endpoint": "/v1/responses"},
    ),
    "realtime_secret": lambda c: c.realtime.client_secrets.create(),
    "unknown_path": lambda c: c.post("/generate", cast_to=object, body={}),
    "parent_path": lambda c: c.post("/files/../responses", cast_to=object, body={}),
    "whole_url": lambda c: c.post(f"{c.base_url}chat/completions", cast_to=object, body=asking()),
    "bytes": lambda c: c.post("/chat/completions", cast_to=object, content=b"{}"),
    "n": lambda c: c.chat.completions.create(**asking(n=2)),
    "functions": lambda c: c.chat.completions.create(**asking(functions=[{"name": "f"}])),
    "prediction": lambda c: c.chat.completions.create(
        **asking(prediction={"type": "content", "content": BANNED})
    ),
    "provider_history": lambda c: c.chat.completions.create(
        **asking(), extra_body={"conversation_id": "1"}
    ),
}


@pytest.mark.parametrize("attempt", REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_guarded_is_refused_before_any_request(attempt):
    bare, requests = recording_client(lambda request: httpx2.Response(200, json={}))
    with pytest.raises(ChatomonConfigError, match="guarded"):
        attempt(build(bare, input_orbitals=[ban()], output_orbitals=[ban(name="out")]))
    assert not requests


def resources(parent):
    for owner in type(parent).__mro__:
        for name, member in vars(owner).items():
            if isinstance(member, cached_property) and not name.startswith(("with_", "_")):
                yield (resource := getattr(parent, name))
                yield from resources(resource)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_every_websocket_of_the_library_is_refused(server, kind):
    bare = kind(api_key="fake", base_url=server.openai_url)
    sockets = [each for each in resources(build(bare).with_options()) if hasattr(each, "connect")]
    assert len(sockets) >= 3
    for resource in sockets:
        with pytest.raises(ChatomonConfigError, match="WebSocket"):
            resource.connect()
    assert bare.realtime.connect(model="m")  # It only connects in a `with` block.


def test_the_rest_of_the_client_sends_what_the_bare_one_sends():
    bare, requests = recording_client(lambda request: httpx2.Response(200, json={"data": []}))
    for client in bare, build(bare, input_orbitals=[ban()]):
        client.embeddings.create(model="m", input=BANNED, encoding_format="float")
        client.moderations.create(input=BANNED)
        client.images.generate(prompt=BANNED)
        client.models.list()
        client.responses.retrieve("r1")
        client.responses.cancel("r1")
        client.chat.completions.update("c1", metadata={"a": "b"})
        client.batches.create(endpoint="/v1/embeddings", input_file_id="f", completion_window="24h")
    sent = [(request.method, request.url, request.content) for request in requests]
    assert sent[:8] == sent[8:]


def parsed(client, request):
    return client.chat.completions.parse(**request).choices[0].message


def parsed_in_a_stream(client, request):
    with client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion().choices[0].message


@pytest.mark.parametrize("ask", [parsed, parsed_in_a_stream])
def test_structured_output_is_masked_and_a_block_is_the_models_kind_of_refusal(server, bare, ask):
    server.extend(Reply(output={"note": f"For {KIM}"}), Reply(output={"note": "Fine"}))
    client = build(bare, input_orbitals=[ban()], output_orbitals=[PIIOrbital()])
    assert ask(client, asking(response_format=Order)).parsed == Order(note="For [EMAIL]")
    request = asking(BANNED, response_format=Order)
    refusal = ask(client, request)
    assert (refusal.parsed, refusal.content, refusal.refusal) == (None, None, REFUSAL)
    request["messages"] += [refusal, {"role": "user", "content": "Another one."}]
    assert ask(client, request).parsed == Order(note="Fine")
    assert server.requests[-1].body["messages"][1]["content"] == REFUSAL


@pytest.mark.parametrize("ask", [parsed, parsed_in_a_stream])
def test_the_parsed_arguments_of_a_call_are_the_checked_ones(server, bare, ask):
    server.extend(
        Reply(tool_calls=[ToolCall("Order", {"note": KIM}), ToolCall("Order", {"note": "B"})])
    )
    client = build(bare, tool_call_orbitals=[PIIOrbital()])
    calls = ask(client, asking(tools=[openai.pydantic_function_tool(Order)])).tool_calls
    assert [call.function.parsed_arguments.note for call in calls] == ["[EMAIL]", "B"]


def test_a_stream_reports_its_tokens_and_shows_them_only_on_request(server, bare):
    server.play(lambda request: Reply("Today.", input_tokens=7, output_tokens=3))
    client = build(bare)
    with turn_scope() as scope:
        chunks = list(client.chat.completions.create(**asking(stream=True)))
    assert all(chunk.choices and not chunk.usage for chunk in chunks)
    assert scope.reports[0].usage.total_tokens == 10
    assert chunks[-1].chatomon == {"outcome": "answered", "turn_id": scope.reports[0].turn_id}


def test_a_server_that_rejects_stream_options_can_be_spared_them(server, bare):
    server.extend("Today.")
    list(build(bare).chat.completions.create(**asking(stream=True, stream_options=None)))
    assert "stream_options" not in server.requests[0].body


def test_the_usage_of_a_rewrite_adds_up_in_every_count(server, bare):
    server.extend(Reply(BANNED, cache_read_tokens=4), Reply("Today.", cache_read_tokens=5))
    client = build(bare, output_orbitals=[ban(Verdict.block(guidance="Again."))])
    usage = client.chat.completions.create(**asking()).usage
    assert (usage.total_tokens, usage.prompt_tokens_details.cached_tokens) == (30, 9)


def test_a_raw_response_does_not_lead_to_the_request_with_the_rejected_draft(server, bare):
    server.extend(BANNED, "Today.")
    client = build(bare, output_orbitals=[ban(Verdict.block(guidance="Again."))])
    response = client.with_raw_response.chat.completions.create(**asking())
    assert server.requests[1].mentions(BANNED)
    assert BANNED.encode() not in response.http_request.content + response.content


def test_a_stream_raises_the_providers_error_from_create(server, bare):
    server.extend(Reply(error="Down."))
    with pytest.raises(openai.APIStatusError, match="Down"):
        build(bare).chat.completions.create(**asking(stream=True))


@pytest.mark.parametrize("leave", [lambda stream: stream.close(), lambda stream: None])
def test_a_stream_that_nobody_reads_still_gives_a_report(server, bare, leave):
    server.extend("One two three.")
    reports = []
    leave(build(bare, on_turn=reports.append).chat.completions.create(**asking(stream=True)))
    gc.collect()
    assert [report.outcome for report in reports] == ["aborted"]


def test_each_tenant_gets_its_instructions_after_the_callers(server, bare):
    server.extend("One.", "Two.")
    connector = OpenAIConnector(bare, model="m", turn_metadata=lambda body: body["metadata"])
    tenants = {"acme": {"instructions": "Be brief."}}
    client = Atom(name="a", connector=connector, instructions="Be kind.", tenants=tenants).build()
    for tenant in "acme", "other":
        request = asking(metadata={"tenant": tenant})
        request["messages"].insert(0, {"role": "developer", "content": "Sell."})
        client.chat.completions.create(**request)
    first = [request.body["messages"][0]["content"] for request in server.requests]
    assert first == ["Sell.\n\nBe brief.", "Sell.\n\nBe kind."]


def test_the_connector_names_a_wrong_argument(bare):
    for client, model, cause in (openai, "m", "client must"), (bare, "", "model must"):
        with pytest.raises(ChatomonConfigError, match=cause):
            OpenAIConnector(client, model=model)
    with pytest.raises(ChatomonConfigError, match="guarded already"):
        OpenAIConnector(build(bare), model="m")


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_a_newer_release_is_tried_and_refused_if_it_goes_around_the_gate(server, monkeypatch, kind):
    def on_a_newer_release():
        class Connector(OpenAIConnector):
            tested_with = {"openai": "1.0.0"}  # noqa: RUF012

        client = kind(api_key="fake", base_url=server.openai_url)
        return Atom(name="shop", connector=Connector(client, model="m"))

    assert isinstance(on_a_newer_release().build(), kind)
    monkeypatch.setattr("chatomon.connectors.openai.client.is_guarded", lambda options: False)
    with pytest.raises(ChatomonConfigError, match="cannot keep its promises"):
        on_a_newer_release().build()
    assert not server.requests


@pytest.mark.parametrize("streamed", [False, True])
def test_the_error_for_an_answer_that_is_not_json_holds_none_of_its_text(streamed):
    bare, _ = recording_client(lambda request: httpx2.Response(200, text=f"data: {{{KIM}\n\n"))
    with pytest.raises(InvalidResponse, match="not JSON") as raised:
        build(bare).chat.completions.create(**asking(stream=streamed))
    assert raised.value.__context__ is None


def all_of(error):
    """Every text that an error leads to, with the bodies of its request and its response."""
    errors = filter(None, (error, error.__context__, error.__cause__))
    bodies = [getattr(getattr(e, n, None), "content", b"") for e in errors for n in PARTS_OF_ERROR]
    return repr([error, error.body, error.message, *bodies])


PARTS_OF_ERROR = "request", "response"


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"message": "No JSON.", "code": 400, "details": [BANNED]}}],
        {"error": {"message": "No JSON."}, "failed_generation": BANNED},
        {"error": "No JSON.", "generated_text": BANNED},
    ],
)
def test_a_draft_is_removed_from_an_error_of_another_shape(body):
    bare, _ = recording_client(lambda request: httpx2.Response(400, json=body))
    with pytest.raises(openai.BadRequestError, match="No JSON") as raised:
        build(bare, output_orbitals=[ban()]).chat.completions.create(**asking())
    assert BANNED not in all_of(raised.value)


@pytest.mark.parametrize("way", ["whole", "at_the_start", "in_the_stream"])
def test_a_draft_in_a_field_of_the_providers_error_is_removed(way):
    body = {"error": {"message": "No JSON.", "code": "invalid", "failed_generation": BANNED}}
    answer = {"status_code": 400, "json": body, "headers": {"x-request-id": "req_1"}}
    if way == "in_the_stream":
        answer = {"status_code": 200, "text": f"data: {json.dumps(body)}\n\n"}
    bare, _ = recording_client(lambda request: httpx2.Response(**answer))
    errors = []
    for client in bare, build(bare), build(bare, output_orbitals=[ban()]):
        with pytest.raises(openai.APIError, match="No JSON") as raised:
            list(client.chat.completions.create(**asking(stream=way != "whole")))
        errors.append(raised.value)
    assert [BANNED in all_of(error) for error in errors] == [True, True, False]
    assert len({(type(e), e.code, getattr(e, "request_id", None)) for e in errors}) == 1


@pytest.mark.parametrize("failure", [400, 500, "connection"])
def test_the_error_for_a_rewrite_does_not_hold_the_rejected_draft(failure):
    def answer(request):
        if BANNED.encode() not in request.content:
            return httpx2.Response(200, json={"choices": [{"message": {"content": BANNED}}]})
        if failure == "connection":
            raise httpx2.ConnectError("Down.")
        message = f"Bad: {request.content}" if failure == 400 else "Down."
        return httpx2.Response(failure, json={"error": {"message": message}})

    bare, requests = recording_client(answer, max_retries=0)
    client = build(bare, output_orbitals=[ban(Verdict.block(guidance="Again."))])
    with pytest.raises(openai.APIError) as raised:
        client.chat.completions.create(**asking())
    assert len(requests) == 2 and BANNED not in all_of(raised.value)
