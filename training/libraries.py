"""Harmless texts from libraries and WordNet: prose, code, and messages in many languages."""

import gettext
import importlib
import inspect
import random
import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics

LANGUAGES = "ar cs de es fr hi id it ja ko nl pl pt pt_BR ru sv th tr uk vi zh_Hans".split()  # noqa: SIM905
_MODULES = (
    "argparse configparser csv ftplib http.cookiejar imaplib logging.handlers mailbox shutil "
    "smtplib ssl subprocess tarfile tempfile threading urllib.request"
)
_PLACEHOLDER = re.compile(r"%(\(\w+\))?[sdr]|\{\w*\}")

_DEFINITIONS = {
    "noun": "The {} is {}.",
    "verb": "To {} is to {}.",
    "adj": "A thing is {} if it is {}.",
}
_EXAMPLE = re.compile(r'; "(\w[^"]{24,}\w)"')


@cache
def _functions() -> list:
    found = []
    for module in map(importlib.import_module, _MODULES.split()):
        owners = [module, *(c for c in vars(module).values() if inspect.isclass(c))]
        found += [f for o in owners for f in vars(o).values() if inspect.isfunction(f)]
    return [f for f in found if f.__doc__ and f.__module__ in _MODULES.split()]


def docstrings(count: int) -> list[str]:
    """From Python's standard library. They are full of commands that are meant for no model."""
    return [inspect.getdoc(f)[:500] for f in random.Random(0).sample(_functions(), count)]


def manual(count: int) -> list[str]:
    """Pairs of paragraphs from Python's language reference."""
    paragraphs = [part for topic in topics.values() for part in topic.split("\n\n")]
    starts = random.Random(2).sample(range(len(paragraphs)), count)
    pairs = ("\n\n".join(paragraphs[start : start + 2])[:600] for start in starts)
    return [pair for pair in pairs if any(map(str.isalpha, pair))]


def code(count: int) -> list[str]:
    sources = [inspect.getsource(f) for f in random.Random(1).sample(_functions(), count)]
    return [re.sub(r'(?s)""".*?"""\s*', "", source)[:400] for source in sources]


def interface_messages(per_language: int) -> list[str]:
    """Django's translations."""
    messages = []
    for language in LANGUAGES:
        found = set()
        for part in ("conf", "contrib/admin", "contrib/auth"):
            catalog = _catalog(part, language)
            found |= {_PLACEHOLDER.sub("3", t) for key, t in catalog.items() if key and len(t) > 16}
        messages += random.Random(language).sample(sorted(found), per_language)
    return messages


def translations(language: str) -> list[str]:
    """All of Django's messages of four words or more that differ from the English ones."""
    catalogs = (_catalog(part, language) for part in ("conf", "contrib/admin", "contrib/auth"))
    texts = (text for catalog in catalogs for key, text in catalog.items() if key and key != text)
    return sorted({_PLACEHOLDER.sub("3", text) for text in texts if text.count(" ") >= 3})


def wordnet(folder: Path, count: int) -> list[str]:
    """General English: WordNet's example sentences, and its definitions made into sentences."""
    texts = []
    for part, pattern in _DEFINITIONS.items():
        for line in (folder / f"data.{part}").read_text("ascii").splitlines():
            if " | " in line:
                word, gloss = line.split()[4].replace("_", " "), line.split(" | ")[1]
                texts += [f"{text[0].upper()}{text[1:]}." for text in _EXAMPLE.findall(gloss)] * 3
                texts.append(pattern.format(word, gloss.split(";")[0].strip()))
    return sorted(set(random.Random(3).sample(texts, count)))


def _catalog(part: str, language: str) -> dict:
    path = files("django") / part / "locale" / language / "LC_MESSAGES/django.mo"
    with path.open("rb") as file:
        return gettext.GNUTranslations(file)._catalog
