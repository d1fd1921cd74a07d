from chatomon import Atom, Verdict, orbital
from chatomon.connectors.openai import OpenAIConnector

KIM = "kim@example.org"
BANNED = "walrus"


def build(client, **settings):
    return Atom(name="shop", connector=OpenAIConnector(client, model="judge"), **settings).build()


def asking(text="Where is it?", **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}


def ban(verdict=None, name="ban"):
    async def check(ctx):
        return (verdict or Verdict.block()) if BANNED in ctx.message else Verdict.allow()

    return orbital(check, name=name)


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}
