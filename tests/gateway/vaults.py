"""A policy with a vault, and the two requests that store a value and reveal it."""

from tests.gateway.support import CHAT, bearer, question, text_of, whole

VAULT = """\
version: 1
name: shop
orbitals:
  pii: {types: [EMAIL], reveal: {send_receipt: [to]}}
input: [pii]
"""
RECEIPT = {
    "type": "function",
    "function": {"name": "send_receipt", "parameters": {"properties": {"to": {"type": "string"}}}},
}


async def receipt_for(gateway, upstream, key, placeholder):
    """The response in which the model passes a placeholder of conversation c-1 to the tool."""
    function = {"name": "send_receipt", "arguments": f'{{"to": "{placeholder}"}}'}
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    upstream.play(whole(200, {"id": "1", "choices": [choice]}))
    body = question("Send it.", tools=[RECEIPT], chatomon={"conversation_id": "c-1"})
    response = await gateway.post(CHAT, json=body, headers=bearer(key))
    assert response.status_code == 200, response.text
    return response.text


async def placeholder_for(gateway, upstream, key):
    body = question("kim@example.org", tools=[RECEIPT], chatomon={"conversation_id": "c-1"})
    text_of(await gateway.post(CHAT, json=body, headers=bearer(key)))
    return upstream.heard()
