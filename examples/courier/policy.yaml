# The rules of bot.py, as a policy file.
version: 1
name: courier
instructions: You support the customers of a parcel courier. Answer in at most 30 words.

orbitals:
  turn_limit: {max_turns: 4}
  rivals:
    type: words
    words: [SpeedyPost]
    reply: I can only help with our own parcels.
  message_length: {max_words: 30}
  tool_policy:
    arguments:
      refund:
        amount: {max: 100}  # pounds

input: [turn_limit, rivals, pii]
output: [message_length, pii]
tool_call: [tool_policy]
tool_result: [pii]
