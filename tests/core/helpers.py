"""Small orbitals and atoms for the tests of the core."""

from chatomon import Atom, Orbital, Verdict, orbital
from chatomon.connectors.function import FunctionConnector


def saying(verdict, name="check", seen=None, **options):
    """An orbital that always gives `verdict`, or raises it."""

    async def check(ctx):
        if seen is not None:
            seen.append(ctx)
        if isinstance(verdict, BaseException):
            raise verdict
        return verdict

    return orbital(check, name=name, **options)


def banning(word, verdict=None, name="ban"):
    async def check(ctx):
        return (verdict or Verdict.block()) if word in ctx.message else Verdict.allow()

    return orbital(check, name=name)


class WordMask(Orbital):
    """Masks one word, and settles text at each space."""

    calls_model = False

    def __init__(self, word="walrus", mask="***", piecewise=False, **options):
        super().__init__(**options)
        self.word, self.mask, self.piecewise = word, mask, piecewise
        self.checked_chars = 0

    async def check(self, ctx):
        self.checked_chars += len(ctx.message)
        if self.word not in ctx.message:
            return Verdict.allow()
        return Verdict.edit(ctx.message.replace(self.word, self.mask))

    def settled(self, text):
        self.checked_chars += len(text)
        return text.rfind(" ") + 1


class Model:
    """Writes its drafts in order, the last for ever. A draft is a text or a list of chunks."""

    def __init__(self, *drafts):
        self.drafts, self.prompts, self.written = drafts or ("ok",), [], 0

    async def write(self, prompt):
        draft = self.drafts[min(len(self.prompts), len(self.drafts) - 1)]
        self.prompts.append(prompt)
        for chunk in draft if isinstance(draft, list) else [draft]:
            self.written += 1
            yield chunk


def atom(model=None, **settings):
    return Atom(name="bot", connector=FunctionConnector((model or Model()).write), **settings)


async def streamed(agent, message="hi", **options):
    return [text async for text in agent.stream(message, **options)]
