# The rules of a chat agent. After a change, run `chatomon check` on this file:
# it finds mistakes, and says in plain sentences what the rules do.
version: 1
name: support

instructions: |
  You support our customers. Be brief and polite. If you do not know
  something, say so. Never promise a refund, a price or a date.

# What the user is told of a block that has no reply of its own.
refusal: Sorry, I can't help with that.

# The checks, which are called orbitals. Each has a name, and its type is that
# name unless you give another. To try one out, add `shadow: true`: it then
# only records what it would have done. `enabled: false` switches it off.
orbitals:
  turn_limit:
    max_turns: 50
  message_length:
    max_chars: 4000
  pii:
    types: [EMAIL, PHONE, CREDIT_CARD, IBAN, IP, US_SSN]
    allow: []  # Your own addresses and numbers, such as [help@example.com].
  links:
    allow: []  # Your own domains, such as [example.com]. Other links are removed.

  # To use one of the following, remove its # signs and add its name to a chain.
  #
  # rivals:
  #   type: words
  #   words: [SpeedyPost, FastShip]
  #   reply: I can only help with our own products.
  #
  # These two need `pip install "chatomon-core[local]"`. They suit the input chain.
  # injection: {threshold: 0.5}
  # harm: {threshold: 0.5}
  #
  # A judge asks a language model, which costs a call for each text.
  # no_advice:
  #   type: judge
  #   instructions: The reply must give no legal or medical advice.
  #
  # This one belongs in tool_call.
  # tool_policy:
  #   arguments:
  #     refund:
  #       amount: {min: 0, max: 100}

# The chains. A text passes its orbitals from left to right. A built-in
# orbital with no entry above, such as secrets, has its default settings.
input: [turn_limit, message_length, invisible_text, secrets, pii]
output: [invisible_text, prompt_leak, secrets, pii, links]
tool_call: [prompt_leak]
tool_result: [invisible_text, secrets, pii]

# Tenants can differ from the rules above. Each turn must then name its tenant.
#
# tenants:
#   acme:
#     refusal: Please call Acme's help desk about that.
#     orbitals:
#       links: {allow: [acme.example]}
