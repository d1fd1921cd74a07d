"""What only LangChain has, on each provider's own chat model."""

import gc
from functools import reduce
from operator import add

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.messages import ToolMessage
from langchain_core.runnables import ConfigurableField
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from chatomon import TurnRefused, Verdict, blocking, orbital
from chatomon.conformance.harness import Needs
from chatomon.conformance.server import Citation, Reply, ToolCall
from chatomon.connectors.langchain import LangChainConnector, reply_model
from tests.harnesses import langchain as harnesses
from tests.langchain.support import EMAIL, agent, atom, say, texts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Status(BaseModel):
    note: str


def lookup(who: str):
    """Look someone up."""
    return "Found."


@pytest.fixture(scope="module")
def models(shared_server):
    made = {"ollama": ChatOllama(model="qwen3", base_url=shared_server.url)}
    for name in ("", "Responses", "Anthropic", "Bedrock", "Gemini"):
        harness = getattr(harnesses, f"LangChain{name}Harness")(shared_server.url)
        made[harness.protocol] = harness.model(Needs())
    return made


def guarded(model, **settings):
    return atom(LangChainConnector.from_agent(model), **settings).build()


def typed(server, *notes):
    """Answer with each note in turn, in whichever way the request asks for it."""
    left = list(notes)

    def reply(request):
        status = Status(note=left.pop(0))
        if request.declared_tools:
            return Reply(tool_calls=[ToolCall("Status", status.model_dump())])
        return status.model_dump_json()

    server.play(reply)


METHODS = [
    ("chat", {}),
    ("chat", {"method": "json_schema", "strict": True}),
    ("chat", {"method": "json_mode"}),
    ("chat", {"method": "function_calling"}),
    ("responses", {"method": "json_schema", "strict": True}),
    ("anthropic", {}),
    ("anthropic", {"method": "json_schema"}),
    ("bedrock", {}),
    ("bedrock", {"method": "json_schema"}),
    ("gemini", {}),
    ("gemini", {"method": "function_calling"}),
    ("ollama", {}),
    ("ollama", {"method": "json_schema", "strict": True}),
    ("ollama", {"method": "json_mode"}),
    ("ollama", {"method": "function_calling"}),
]


@pytest.mark.parametrize(("provider", "options"), METHODS, ids=str)
class TestStructuredOutput:
    def test_the_request_is_the_bare_models(self, server, models, provider, options):
        typed(server, "Fine.", "Fine.")
        for model in (models[provider], guarded(models[provider])):
            assert model.with_structured_output(Status, **options).invoke("Hi").note == "Fine."
        bare, own = server.requests
        assert own.comparable == bare.comparable

    def test_it_is_rewritten_and_masked(self, server, models, provider, options):
        model = guarded(models[provider], tool_call_orbitals=[])
        typed(server, *["a walrus", EMAIL] * 2)
        result = model.with_structured_output(Status, include_raw=True, **options).invoke("Hi")
        assert result["parsed"] == Status(note="[email]")
        assert EMAIL not in repr(result)
        *_, streamed = model.with_structured_output(Status, **options).stream("Hi")
        assert streamed == Status(note="[email]")

    def test_a_refusal_is_raised_or_typed(self, models, provider, options):
        with pytest.raises(TurnRefused):
            guarded(models[provider]).with_structured_output(Status, **options).invoke("a walrus")
        model = guarded(models[provider], typed_refusal=lambda reply: Status(note="No."))
        assert model.with_structured_output(Status, **options).invoke("a walrus").note == "No."


def test_an_agent_on_ollama_rewrites_without_tools_and_knows_a_cut_reply(server, models):
    @orbital
    async def whole(ctx):
        return Verdict.block(guidance="Shorter.") if ctx.truncated else Verdict.allow()

    call = Reply(tool_calls=[ToolCall("lookup", {"who": "Kim"})])
    server.play([call, Reply("It is", truncated=True), "Fine."])
    connector = LangChainConnector(models["ollama"], tools=[lookup])
    assert texts(atom(connector, output_orbitals=[whole]).build().invoke(say("Go")))[-1] == "Fine."
    assert [bool(request.declared_tools) for request in server.requests] == [True, True, False]


def test_a_model_with_fallbacks_keeps_its_tools_declared_in_a_rewrite(server, models):
    server.play(["a walrus", "Fine."])
    model = models["anthropic"].with_fallbacks([models["chat"]])
    assert texts(agent(model, tools=[lookup]).invoke(say("Go")))[-1] == "Fine."
    first, rewrite = server.requests
    assert (rewrite.prefix.changes_from(first.prefix), bool(rewrite.tools)) == ([], False)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_configurable_model_is_the_chosen_one_and_stores_nothing(server, models, by_name):
    model = models["responses"].configurable_fields(model_name=ConfigurableField("model"))
    if by_name:
        access = {"base_url": f"{server.url}/v1", "api_key": "fake", "use_responses_api": True}
        model = init_chat_model("openai:first", configurable_fields=["model"], **access)
    server.play(["a walrus", "Fine."])
    chosen = "openai:second" if by_name else "second"
    agent(model).invoke(say("Go"), {"configurable": {"model": chosen}})
    assert [(r.model, r.stores) for r in server.requests] == [("second", False)] * 2


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "stream", "astream"])
@pytest.mark.parametrize("kind", ["field", "alternative", "by_name"])
@pytest.mark.parametrize("is_marked", [False, True], ids=["guarded", "marked"])
async def test_the_config_of_a_call_chooses_the_model(server, kind, method, is_marked):
    first = harnesses.LangChainHarness(server.url).model(Needs())
    field, chosen = ConfigurableField("model"), "second"
    if kind == "field":
        model = first.configurable_fields(model_name=field)
    elif kind == "alternative":
        second = first.model_copy(update={"model_name": "second"})
        model = first.configurable_alternatives(field, second=second)
    else:
        access = {"base_url": server.openai_url, "api_key": "fake"}
        access["http_async_client"] = first.http_async_client  # One that no other loop has used.
        model = init_chat_model("openai:scripted", configurable_fields=["model"], **access)
        chosen = "openai:second"
    model = reply_model(model) if is_marked else guarded(model)

    async def ask(state=None):
        for config in {"configurable": {"model": chosen}}, None:
            answer = await blocking.resolved(getattr(model, method)("Go", config))
            if method.endswith("stream"):
                assert [chunk async for chunk in blocking.as_stream(answer)]

    server.play(["a walrus", "Fine.", "Fine."])
    if is_marked:
        graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
        await guarded(graph).ainvoke(say("Go"))
    else:
        await ask()
    assert [request.model for request in server.requests] == ["second", "second", "scripted"]


def test_storage_stays_on_if_the_user_asks_for_it(server, models):
    server.play(["Fine."])
    guarded(models["responses"].bind(store=True)).invoke("Go")
    assert server.requests[0].stores


def test_the_sum_of_a_stream_can_be_sent_back_with_its_signed_reasoning(server, models):
    call = Reply(reasoning="Look.", tool_calls=[ToolCall("lookup", {"who": EMAIL})])
    server.play([call, "Fine."])
    model = guarded(models["anthropic"]).bind_tools([lookup])
    asked = reduce(add, model.stream("Go"))
    result = ToolMessage("Found.", tool_call_id=asked.tool_calls[0]["id"])
    assert model.invoke(["Go", asked, result]).text == "Fine."
    assert server.requests[1].mentions("Look.")


def test_a_model_that_is_asked_for_audio_does_not_stream_it_away(server, models):
    server.play([Reply("Hello.", audio=b"speech")])
    model = guarded(models["chat"].bind(modalities=["text", "audio"]))
    assert reduce(add, model.stream("Go")).additional_kwargs["audio"]["transcript"] == "Hello."


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
def test_a_guarded_models_stream_keeps_its_checked_citations(server, models, protocol):
    cited = Citation("Free of charge", title=f"Rates from {EMAIL}")
    server.play([Reply("It is free.", citations=[cited]), "Yes."])
    model = guarded(models[protocol])
    whole = reduce(add, model.stream("Go"))
    assert whole.text == "It is free."
    assert "Rates from [email]" in repr(whole.additional_kwargs) and EMAIL not in repr(whole)
    assert model.invoke(["Go", whole, "Really?"]).text == "Yes."


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
def test_the_sum_of_a_stream_with_reasoning_can_be_sent_back(server, models, protocol):
    server.play([Reply("It is free.", reasoning="The rates say so."), "Yes."])
    model = guarded(models[protocol], output_orbitals=[])
    whole = reduce(add, model.stream("Go"))
    assert model.invoke(["Go", whole, "Really?"]).text == "Yes."
    assert server.requests[-1].mentions("It is free.")


def test_a_judges_fingerprint_can_tell_models_apart(models):
    names = [LangChainConnector(models[name]).model_name for name in ("ollama", "bedrock")]
    assert names == ["ChatOllama:qwen3", "ChatBedrockConverse:us.anthropic.claude-sonnet-5-5"]


@pytest.mark.parametrize("protocol", ["chat", "responses"])
@pytest.mark.parametrize("is_cut", [True, False])
def test_typed_output_that_openais_client_cannot_parse_is_a_draft(server, models, protocol, is_cut):
    server.extend(Reply('{"note": "a walrus', truncated=is_cut), Reply(output={"note": "Fine."}))
    typed_model = guarded(models[protocol]).with_structured_output(Status)
    assert typed_model.invoke("Hi") == Status(note="Fine.")


@pytest.mark.parametrize("limit", [7, None])
def test_a_question_leaves_the_client_of_an_older_gemini_model_open(server, limit):
    class Older(ChatGoogleGenerativeAI):
        def __del__(self):
            self.client.close()

    @orbital
    async def asks(ctx):
        await ctx.ask("Is it fine?", max_tokens=limit)
        gc.collect()
        return Verdict.allow()

    server.extend("Yes.", "Hello.")
    model = Older(model="gemini-3-flash", base_url=server.url, api_key="fake", max_tokens=50)
    assert guarded(model, input_orbitals=[asks]).invoke("Hi").text == "Hello."
    assert [request.max_tokens for request in server.requests] == [limit, 50]
