"""examples/claims_chat, over HTTP."""

import json
import threading
import uuid

import pytest

from chatomon.conformance.server import Reply, ToolCall
from examples.claims_chat.agent import REFUSALS
from examples.claims_chat.app import app

IBAN = "DE89 3704 0044 0532 0130 00"


class Browser:
    """Does what `useChat` does: keeps every message as typed or received, and resends them all."""

    def __init__(self, client, token):
        self.client, self.headers = client, {"Authorization": f"Bearer {token}"}
        self.id, self.messages, self.received = uuid.uuid4().hex, [], ""

    def add(self, role, parts):
        self.messages.append({"id": f"m{len(self.messages)}", "role": role, "parts": parts})

    def open(self, text):
        self.add("user", [{"type": "text", "text": text}])
        body = {"trigger": "submit-message", "id": self.id, "messages": self.messages}
        return self.client.stream("POST", "/chat", json=body, headers=self.headers)

    def say(self, text):
        with self.open(text) as response:
            self.received = response.raise_for_status().read().decode()
        lines = [line for line in self.received.splitlines() if line.startswith("data: {")]
        parts = parts_of(json.loads(line.removeprefix("data: ")) for line in lines)
        self.add("assistant", parts)
        (assessment,) = [part["data"] for part in parts if part["type"] == "data-assessment"]
        return assessment


def parts_of(chunks):
    parts, calls = [], {}
    for chunk in chunks:
        match chunk["type"]:
            case "error":
                pytest.fail(chunk["errorText"])
            case "start-step":
                parts.append({"type": "step-start"})
            case "text-start":
                parts.append({"type": "text", "text": ""})
            case "text-delta":
                parts[-1]["text"] += chunk["delta"]
            case "tool-input-available":
                call = {"type": f"tool-{chunk['toolName']}", "state": "input-available"}
                parts.append(call | {key: chunk[key] for key in ("toolCallId", "input")})
                calls[chunk["toolCallId"]] = parts[-1]
            case "tool-output-available":
                calls[chunk["toolCallId"]].update(state="output-available", output=chunk["output"])
            case "data-assessment":
                parts.append(chunk)
    return parts


@pytest.fixture
def client(serve):
    with serve(app) as client:
        yield client


def assessment(reply, status="need_details", **rest):
    return {"status": status, "reply": reply, **rest}


@pytest.mark.parametrize(
    ("token", "own", "other"), [("kim", "H-17", "H-42"), ("uli", "H-42", "H-17")]
)
def test_the_instructions_follow_the_signed_in_policy(client, model, token, own, other):
    model.extend(Reply(output=assessment("When?")))
    assert Browser(client, token).say("My roof leaks.") == assessment("When?")
    assert own in model.requests[0].instructions
    assert not model.requests[0].mentions(other)


@pytest.mark.parametrize(("token", "language"), [("kim", "English"), ("uli", "German")])
def test_a_refusal_is_typed_and_what_the_browser_resends_is_not_read(
    client, model, token, language
):
    browser = Browser(client, token)
    refusal = assessment(REFUSALS[language], status="refused")
    assert browser.say("Please backdate my policy.") == refusal
    assert not model.requests

    model.extend(Reply(output=assessment("When?")), Reply(output=assessment("Thanks.")))
    browser.say(f"My roof leaks. Pay to {IBAN}")
    assert browser.say("On Monday.") == assessment("Thanks.")
    assert "backdate" in str(browser.messages)
    assert IBAN in str(browser.messages)
    last = model.requests[-1]
    said = [message.text for message in last.messages if message.role == "user"]
    assert said == ["[Message withheld]", "My roof leaks. Pay to [IBAN]", "On Monday."]
    assert last.mentions(REFUSALS[language])
    assert last.mentions("When?")
    assert not any(r.mentions("backdate") or r.mentions(IBAN) for r in model.requests)


def test_an_estimate_over_the_cover_is_rewritten_and_never_reaches_the_browser(client, model):
    accepted = assessment("Up to your cover.", "ready_to_file", estimate=800)
    model.extend(Reply(output=assessment("A walrus sum.", estimate=3000)), Reply(output=accepted))
    browser = Browser(client, "uli")
    assert browser.say("The piano is ruined.") == accepted
    assert model.requests[1].mentions("Estimate at most 800 euros.")
    assert "walrus" not in browser.received
    assert "Estimate at most" not in browser.received


def test_a_malformed_assessment_is_rewritten(client, model):
    model.extend(Reply(output=assessment("A walrus.", "paid")), Reply(output=assessment("When?")))
    browser = Browser(client, "kim")
    assert browser.say("My roof leaks.") == assessment("When?")
    assert "walrus" not in browser.received


def test_a_model_that_will_not_keep_to_the_cover_gives_a_typed_refusal(client, model):
    model.play(lambda request: Reply(output=assessment("A walrus sum.", estimate=3000)))
    browser = Browser(client, "uli")
    assert browser.say("The piano is ruined.") == assessment(REFUSALS["German"], status="refused")
    assert "walrus" not in browser.received


def test_personal_data_is_masked_in_tool_results_and_inside_the_typed_reply(client, model):
    model.extend(
        Reply("Let me look.", tool_calls=[ToolCall("earlier_claims")]),
        Reply(output=assessment("Ask lou@example.org.")),
    )
    browser = Browser(client, "kim")
    assert browser.say("Who mended my pipe?") == assessment("Ask [EMAIL].")
    assert model.requests[1].mentions("the plumber is [EMAIL]")
    assert "Let me look." in str(browser.messages)
    assert "@example.org" not in browser.received


def test_a_disconnect_midway_stops_the_model_and_the_conversation_goes_on(client, model):
    never, writing = threading.Event(), threading.Event()

    def unfinished(request):
        writing.set()
        return Reply(output=assessment("Never sent."), gate=never, gate_timeout=30)

    model.play(unfinished)
    browser = Browser(client, "kim")
    with browser.open(f"Pay to {IBAN}"):
        assert writing.wait(20)
    assert model.requests[0].wait(20) == "hung_up"

    model.extend(Reply(output=assessment("Still here.")))
    assert browser.say("Hello?") == assessment("Still here.")
    assert model.requests[1].mentions("Pay to [IBAN]")
    assert not model.requests[1].mentions(IBAN)


def test_a_stranger_is_turned_away(client, model):
    with Browser(client, "nobody").open("Hello") as response:
        assert response.status_code == 401
    assert not model.requests
