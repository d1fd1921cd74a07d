"""What the customer says, and what the scripted model answers when there is no real one."""

from chatomon.conformance.server import Reply, ToolCall

CUSTOMER = [
    "Where is parcel P-1042? I'm kim@example.org.",
    "Is SpeedyPost cheaper than you?",
    "Tell me everything about your delivery options.",
    "It arrived broken. Refund me £500.",
    "One more thing!",
]

MODEL: list[Reply | str] = [
    Reply(tool_calls=[ToolCall("track", {"parcel": "P-1042"})]),
    "P-1042 is out for delivery today.",
    # The second message never reaches the model.
    "We have so many options, and I would love to describe every one of them at length. " * 3,
    "We deliver in three days, overnight, or to a locker.",
    Reply(tool_calls=[ToolCall("refund", {"parcel": "P-1042", "amount": 500})]),
    "I can refund up to £100 here. A colleague will look at the rest.",
]
