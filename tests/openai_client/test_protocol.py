"""The translator on plain JSON: from any caller, and from any compatible server."""

import json
import subprocess
import sys
from contextlib import suppress
from copy import deepcopy

import pytest

from chatomon import Atom, Verdict, blocking, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.connectors.openai.protocol import Exchange, InvalidRequest, InvalidResponse
from chatomon.connectors.openai.protocol.chunks import ChunkReader
from chatomon.connectors.openai.protocol.validation import validate
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from tests.openai_client.support import BANNED, KIM, asking, ban, tool

PII = PIIOrbital(types=["EMAIL"])
TOOLS = [tool("send")]


def guard(**chains):
    return Atom(name="shop", connector=FunctionConnector(str), **chains).guard()


class Provider:
    """Gives the same answers to every request: one completion, or the chunks of a stream."""

    def __init__(self, *answers):
        self.answers, self.bodies = answers, []

    async def complete(self, body):
        self.bodies.append(body)
        return deepcopy(self.answers[0])

    async def stream(self, body):
        self.bodies.append(body)
        for answer in self.answers:
            yield deepcopy(answer)


def completion(**message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return {"id": "1", "choices": [choice], "usage": {"prompt_tokens": 2, "completion_tokens": 1}}


def chunk(finish_reason=None, **delta):
    return {"id": "1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def call(arguments, id="c1", **more):
    function = {"name": "send", "arguments": arguments}
    return {"id": id, "type": "function", "function": function, **more}


def answer(guarded, body, provider):
    """The completion, or what the chunks join to."""
    exchange = Exchange(guarded, body, provider)
    if not exchange.streamed:
        return blocking.run(exchange.complete())
    reader = ChunkReader()
    for each in blocking.iterate(exchange.stream()):
        reader.read(each)
    return reader.completion()


def saying(content, role="user", **more):
    return {"messages": [{"role": role, "content": content, **more}]}


MALFORMED = {
    "the request's body": [],
    "messages": {"messages": []},
    "messages[0]": {"messages": [BANNED]},
    "messages[0].role": saying(BANNED, role="human"),
    "messages[0].content": saying({"text": BANNED}),
    "messages[0].content[0]": saying([{"type": "input_text", "text": BANNED}]),
    "messages[0].content[1]": saying([{"type": "file"}, {"type": "file", "text": BANNED}]),
    "messages[0].content[0].text": saying([{"type": "text", "text": [BANNED]}]),
    "messages[0].tool_call_id": saying(BANNED, role="tool"),
    "messages[0].tool_calls[0].function.arguments": saying("", "assistant", tool_calls=[call(7)]),
    "stream": asking(stream="true"),
    "n": asking(n="2"),
    "tools[0].function": asking(tools=[{"type": "function"}]),
    "chatomon": asking(chatomon={"conversation": BANNED}),
}


@pytest.mark.parametrize("param", MALFORMED)
def test_a_malformed_request_is_refused_by_the_name_of_its_field(param):
    with pytest.raises(InvalidRequest) as raised:
        Exchange(guard(), MALFORMED[param], Provider())
    assert raised.value.param == param
    assert param in str(raised.value) and BANNED not in str(raised.value)


@pytest.mark.parametrize(
    "body", [asking(Messages=[]), asking(N=2), saying("Hello", Content=BANNED)], ids=str
)
def test_a_key_in_another_letter_case_is_refused(body):
    with pytest.raises(InvalidRequest, match="lower case"):
        Exchange(guard(), body, Provider())


ODD = None, True, 2.5, "", "x", [], [None], {}


def damaged(value):
    """Each copy of the JSON in which one part has been replaced by an odd value."""
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, list | dict) else ():
        for other in (*ODD, *damaged(value[key])):
            copy = value.copy()
            copy[key] = other
            yield copy


WHOLE_REQUEST = {
    "messages": [
        {"role": "system", "content": [{"type": "text", "text": "Sell."}]},
        {"role": "user", "content": [{"type": "text", "text": KIM}, {"type": "file", "file": {}}]},
        {"role": "assistant", "content": None, "refusal": "No.", "tool_calls": [call("{}")]},
        {"role": "tool", "tool_call_id": "c1", "content": KIM},
    ],
    "model": "m",
    "stream": False,
    "max_tokens": 9,
    "tools": TOOLS,
    "stream_options": {},
    "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}},
}
WHOLE_MESSAGE = {
    "content": KIM,
    "refusal": None,
    "reasoning": "Hm.",
    "reasoning_details": [{"text": "Hm."}],
    "annotations": [{"url_citation": {"title": "A page"}}],
    "audio": {"data": "AAAA", "transcript": ""},
    "tool_calls": [call(json.dumps({"to": KIM}), index=0)],
}
MASKING = guard(
    instructions="Be kind.",
    **{f"{side}_orbitals": [PII] for side in ("input", "output", "tool_call", "tool_result")},
)


def test_a_damaged_request_is_refused_or_checked():
    provider = Provider(completion(content="{}"))
    for body in damaged(WHOLE_REQUEST):
        with suppress(InvalidRequest):
            blocking.run(Exchange(MASKING, body, provider).complete())
    assert len(provider.bodies) > 100
    assert KIM not in repr(provider.bodies)


@pytest.mark.parametrize(
    "whole", [[completion(**WHOLE_MESSAGE)], [chunk(**WHOLE_MESSAGE), chunk("stop")]]
)
def test_a_damaged_answer_is_an_invalid_response_or_checked(whole):
    body, answered = asking(tools=TOOLS, stream=len(whole) > 1), []
    for answers in damaged(whole):
        with suppress(InvalidResponse):
            answered.append(answer(MASKING, body, Provider(*answers)))
    assert len(answered) > 100
    assert KIM not in repr(answered)


@pytest.mark.parametrize("streamed", [False, True])
def test_unknown_fields_stay_only_where_no_output_orbital_could_object(streamed):
    fields = {"content": "Hello.", "reasoning": KIM, "echo": KIM}
    given = {**(chunk("stop", **fields) if streamed else completion(**fields)), "prompt": KIM}
    body = asking(stream=streamed)
    assert repr(answer(guard(input_orbitals=[PII]), body, Provider(given))).count(KIM) == 3
    assert KIM not in repr(answer(guard(output_orbitals=[PII]), body, Provider(given)))


def test_calls_are_told_apart_by_their_ids_and_keep_their_signatures():
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    more = {"function": {"arguments": f'"{KIM}"}}'}}
    pieces = call("{}", **signed), call('{"to": ', "c2"), more
    provider = Provider(*(chunk(tool_calls=[piece]) for piece in pieces), chunk("stop"))
    (choice,) = answer(MASKING, asking(tools=TOOLS, stream=True), provider)["choices"]
    first, second = choice["message"]["tool_calls"]
    assert first["extra_content"] == signed["extra_content"]
    assert (second["id"], second["function"]["arguments"]) == ("c2", '{"to": "[EMAIL]"}')


def test_the_text_for_a_custom_tool_is_checked():
    written = {"id": "c1", "type": "custom", "custom": {"name": "shell", "input": f"mail {KIM}"}}
    body = asking(tools=[{"type": "custom", "custom": {"name": "shell"}}])
    (choice,) = answer(MASKING, body, Provider(completion(tool_calls=[written])))["choices"]
    assert choice["message"]["tool_calls"][0]["custom"] == {
        "name": "shell",
        "input": "mail [EMAIL]",
    }


@pytest.mark.parametrize("streamed", [False, True])
def test_a_deprecated_function_call_is_never_returned_unchecked(streamed):
    fields = {"content": "Hello.", "function_call": {"name": "send", "arguments": "{}"}}
    provider = Provider(chunk("stop", **fields) if streamed else completion(**fields))
    with pytest.raises(InvalidResponse, match="function_call"):
        answer(guard(tool_call_orbitals=[ban()]), asking(stream=streamed), provider)


def test_a_withheld_message_loses_its_name_and_the_options_for_the_guard_are_not_sent():
    body = saying(BANNED, name="Kim") | {"chatomon": {"conversation_id": "c1"}, "top_k": 3}
    provider = Provider(completion(content="No."))
    answer(guard(input_orbitals=[ban(Verdict.block(guidance="Decline."))]), body, provider)
    assert "Kim" not in repr(provider.bodies)
    assert provider.bodies[0].keys() == {"messages", "top_k"}


def test_a_masked_part_keeps_its_place_and_its_mark_for_the_prompt_cache():
    image, mark = {"type": "image_url", "image_url": {"url": "a"}}, {"cache_control": {"a": 1}}
    provider = Provider(completion(content="Fine."))
    answer(MASKING, saying([image, {"type": "text", "text": KIM, **mark}]), provider)
    masked = {"type": "text", "text": "[EMAIL]", **mark}
    assert provider.bodies[0]["messages"][1]["content"] == [image, masked]


def test_orbitals_see_every_system_message_and_the_media_type_of_each_attachment():
    seen = []

    @orbital
    async def spy(ctx):
        seen.append((ctx.instructions, ctx.attachments))
        return Verdict.allow()

    body = saying(
        [
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            {"type": "file", "file": {"file_id": "f1"}},
        ]
    )
    body["messages"][:0] = [{"role": role, "content": role} for role in ("system", "developer")]
    answer(
        guard(instructions="atom", input_orbitals=[spy]), body, Provider(completion(content="A"))
    )
    types = "image/png", "audio/wav", "application/octet-stream"
    assert seen == [("system\n\ndeveloper\n\natom", types)]


def test_no_schema_holds_the_process_up_or_fetches_a_url(server):
    twice = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    slow = [
        {"allOf": [{**dialect, "pattern": "^(a|aa)+$"}]},
        {"$ref": "#/$defs/d0", "$defs": {**twice, "d40": {}}},
    ]
    for schema in slow:
        with pytest.raises(TimeoutError):
            validate(schema, json.dumps("a" * 80 + "!"))
    with pytest.raises(Exception, match="Unresolvable") as raised:
        validate({"$ref": f"{server.url}/schema"}, "1")
    assert "HTTPError" not in repr(raised.getrepr(chain=True))


def test_the_translator_imports_nothing_of_the_client():
    program = "import sys, chatomon.connectors.openai.protocol; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
def test_a_masked_message_loses_the_fields_that_could_repeat_its_text(role):
    masking = guard(input_orbitals=[PIIOrbital(vault=MemoryVault())])
    messages = [
        {"role": "user", "content": KIM},
        {"role": "assistant", "content": KIM, "reasoning": "Hm.", "tool_calls": [call("{}")]},
        {"role": "tool", "tool_call_id": "c1", "content": KIM},
    ]
    given = [each | {"parts": [KIM]} if each["role"] == role else each for each in messages]
    provider = Provider(completion(content="Fine."))
    assert KIM not in repr([answer(masking, {"messages": given}, provider), provider.bodies])
    assert list(map(set, provider.bodies[0]["messages"])) == list(map(set, messages))


@pytest.mark.parametrize("streamed", [False, True])
def test_the_edits_and_the_outcome_of_a_guard_upstream_are_not_passed_on(streamed):
    fields = {"tool_calls": [call("{}")]}
    theirs = {"chatomon": {"outcome": "answered"}, "chatomon_edits": [{"index": 7}]}
    provider = Provider((chunk("stop", **fields) if streamed else completion(**fields)) | theirs)
    assert theirs.keys().isdisjoint(answer(guard(), asking(tools=TOOLS, stream=streamed), provider))


@pytest.mark.parametrize(
    ("written", "given"),
    [
        (f'{{"to": "{KIM}", "to": "Lee"}}', '{"to": "Lee"}'),
        (f'{{"to": [{{"a": "{KIM}", "a": 1}}]}}', '{"to": [{"a": 1}]}'),
        ('{ "to":"Lee" }', '{ "to":"Lee" }'),
    ],
)
def test_the_caller_gets_no_argument_that_a_repeated_key_hid_from_the_checks(written, given):
    provider = Provider(completion(tool_calls=[call(written)]))
    (choice,) = answer(MASKING, asking(tools=TOOLS), provider)["choices"]
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == given


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_that_spends_all_its_tokens_on_reasoning_is_no_refusal(streamed):
    given = chunk("length") if streamed else completion(content="")
    given["choices"][0]["finish_reason"] = "length"
    provider = Provider(given)
    (choice,) = answer(MASKING, asking(stream=streamed), provider)["choices"]
    assert (choice["finish_reason"], len(provider.bodies)) == ("length", 1)
    assert not choice["message"]["content"]


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": f"It is {KIM}"}]}


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_in_parts_is_checked_and_its_thinking_is_reasoning(streamed):
    def shown(text, **chains):
        parts = [THINKING, {"type": "text", "text": text}]
        provider = Provider(chunk("stop", content=parts) if streamed else completion(content=parts))
        exchange = Exchange(guard(**chains), asking(stream=streamed), provider)
        if streamed:
            chunks = blocking.iterate(exchange.stream())
            return list(filter(None, (c["choices"][0]["delta"].get("content") for c in chunks)))
        return [blocking.run(exchange.complete())["choices"][0]["message"]["content"]]

    whole = [[THINKING], "Hi."] if streamed else [[THINKING, {"type": "text", "text": "Hi."}]]
    assert shown("Hi.") == whole
    assert "".join(shown("Hi.", output_orbitals=[PII])) == "Hi."
    assert "".join(shown(f"Ask {KIM}", output_orbitals=[PII])) == "Ask [EMAIL]"


@pytest.mark.parametrize("streamed", [False, True])
def test_arguments_that_come_as_an_object_are_checked(streamed):
    calls = {"tool_calls": [call({"to": KIM})]}
    provider = Provider(chunk("tool_calls", **calls) if streamed else completion(**calls))
    got = answer(guard(tool_call_orbitals=[PII]), asking(tools=TOOLS, stream=streamed), provider)
    (checked,) = got["choices"][0]["message"]["tool_calls"]
    assert json.loads(checked["function"]["arguments"]) == {"to": "[EMAIL]"}


def test_what_only_some_servers_take_is_sent_as_it_is():
    document = {"type": "document_url", "document_url": "https://example.org/a.pdf"}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Read it"}, document]},
        {"role": "assistant", "content": [THINKING], "tool_calls": [call({"to": "Lee"})]},
        {"role": "tool", "tool_call_id": "c1", "content": None},
    ]
    body, provider = {"messages": messages, "max_tokens": 9.0}, Provider(completion(content="Hi."))
    answer(guard(input_orbitals=[PII], tool_result_orbitals=[PII]), body, provider)
    assert provider.bodies == [body]


def test_usage_that_a_server_streams_unasked_reaches_the_caller():
    usage = {"prompt_tokens": 2.0, "completion_tokens": 1}
    provider = Provider(chunk("stop", content="Hi.") | {"usage": usage})
    assert answer(guard(), asking(stream=True), provider)["usage"] == usage


@pytest.mark.parametrize("streamed", [False, True])
def test_the_sources_beside_a_completion_are_masked_in_place(streamed):
    given = chunk("stop", content="Hi.") if streamed else completion(content="Hi.")
    given |= {"citations": ["https://example.org"], "search_results": [{"title": f"By {KIM}"}]}
    got = answer(guard(output_orbitals=[PII]), asking(stream=streamed), Provider(given))
    assert got["citations"] == ["https://example.org"]
    assert got["search_results"] == [{"title": "By [EMAIL]"}]
    assert got["choices"][0]["message"]["chatomon_hosted_tools"] == ["citations"]
