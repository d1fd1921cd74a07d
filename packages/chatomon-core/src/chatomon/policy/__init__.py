"""Policy files: an atom's rules as YAML, which people who write no Python can read and change.

A file becomes an atom's keywords in three steps, and each step knows the line of what it refuses:

- `nodes` parses the text into a tree, within limits on its size. Every scalar is still a text.
- `layers` reads the base policy and each tenant's changes from the tree. `values` gives each scalar
  the type that its setting declares, so `no` and `007` stay words where a word is due.
- `building` lays each tenant over the base, and makes each distinct orbital once.

`keys` says what a file can hold, and `schema` says the same as a JSON Schema. `changes` and
`editing` write to a file, and keep its comments and layout.
"""

from chatomon.policy.changes import Change, Configure, Mode, Order, SetOption, Switch
from chatomon.policy.errors import PolicyError
from chatomon.policy.policy import Origin, Policy
from chatomon.policy.schema import json_schema

__all__ = [
    "Change",
    "Configure",
    "Mode",
    "Order",
    "Origin",
    "Policy",
    "PolicyError",
    "SetOption",
    "Switch",
    "json_schema",
]
