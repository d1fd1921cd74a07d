"""Secrets that only a label shows: a key, a column, a command's option or a sentence.

The label says what the value would be. The value must then be a literal, and not code that
fetches the secret, a placeholder, or a sentence about the secret.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

import regex

from chatomon._text.fields import Field, Form, words_of
from chatomon._text.layout import Layout
from chatomon._text.pairs import quoted_value
from chatomon._text.spans import UNSPACED, Span, match_end
from chatomon._text.view import View


class Label(Enum):
    PASSWORD = auto()
    """Any literal counts."""
    CREDENTIAL = auto()
    """`api_key` or `client_secret`: any literal of eight characters counts."""
    TOKEN = auto()
    """`token` or `key` alone, which have other meanings too: the value must look random."""


_PASSWORD = (
    "password|passwd|passphrase|passcode|passwort|kennwort|wachtwoord|contraseña|contrasena|clave"
    "|senha|mot de passe|hasło|lösenord|şifre|пароль|كلمة المرور|كلمة السر"
    "|密码|密碼|パスワード|비밀번호"
)
"""Plain words, with no other sign of a pattern than the bar."""
# Each is matched against the end of a key's words: `password_hint` labels no secret.
_LABELS = [
    (re.compile(rf"(?:{ending})s?(?: (?:value|string|b|base|prod|dev|test|confirm\w*))?\Z"), label)
    for ending, label in (
        (r"\b(?:boarding|test|check|season|day|bus|first|second|render)s? pass", None),
        (r"\b(?:existing|pull) secret", None),  # Kubernetes names a secret there.
        (rf"{_PASSWORD}|\b(?:pass|pwd|pw|psk|mdp)", Label.PASSWORD),
        (r"\b(?:page|next|continuation|cursor|sync|pagination|cancel\w*) ?token", None),
        (
            r"\b(?:public|pub|publishable|site|cache|idempotency|partition|sort|row|object"
            r"|primary|foreign) ?key",
            None,
        ),
        (
            r"secret|(?:api|secret|access|account|subscription|private|encryption|signing|master"
            r"|auth) ?key(?: base)?|(?:api|access|auth|session|refresh|bot|bearer) ?token",
            Label.CREDENTIAL,
        ),
        (
            r"token|authorization|credential|\b(?:key|auth|sig|pat|cookie|session)|sess(?:ion)? ?id"
            r"|\bappid|amz signature|密钥|令牌",
            Label.TOKEN,
        ),
    )
]
_PARTS_OF_LABELS = (
    f"{_PASSWORD}|pass|pw|psk|mdp|secret|key|token|auth|credential|sig|pat|cookie|sess|密钥|令牌"
    "|bearer|identified by|creds|login|appid|app_id| -p |curl|mysql|redis-cli"
).split("|")

# Labels that no colon or equals sign follows. The value begins at the end of the match.
_IS = r"(?:(?: (?:is|was|to|ist|lautet|es|est|é|è)|['’]s)(?: now| still)?:? | ?[是为は는] ?:? ?)"
_SAID_LABEL = rf"(?P<key>{_PASSWORD}|\bpwd?\b|\b(?:\w{{1,40}}[ -]?)?(?:key|token|secret))"
_MAY_BE_SAID = re.compile(rf"{_PASSWORD}|pw|key|token|secret")
_SENTENCES = [
    re.compile(rf"{_SAID_LABEL}{link}\**", re.IGNORECASE)
    for link in (
        rf"(?:(?P<verb>{_IS})|\**(?: {{1,24}}(?:->?|→|\|))? {{1,24}})",
        rf" (?:for|of|on|to|für|de|pour)(?: [\w.@'-]{{1,40}}){{1,4}}?(?P<verb>{_IS})",
    )
]
_BEFORE_LABEL = re.compile(
    rf"(?<!\S)(?P<value>\S{{6,64}}) (?:is|as) (?:my|the|your) (?:new )?(?:{_PASSWORD})",
    re.IGNORECASE,
)
_MAY_PRECEDE_LABEL = regex.compile(r"(?ri)\S{6,64}+ (?:(?:is|as) (?:(?:my|the|your) (?:new )?)?)?")
_COMMAND = re.compile(
    r"\bcurl [^\n]{0,200}?(?<= )(?:-u ?|--user[ =])[\"']?[^\s:\"']{1,64}:"
    r"|\bmysql\w{0,8} [^\n]{0,200}?(?<= )-p|\bsshpass -p ?|\bredis-cli [^\n]{0,200}?(?<= )-a "
    r"|--pass(?:word)? (?!-)|(?<= )-[uU] [\w.@-]{1,64} -[pP] (?![0-9:]+(?!\S))"
    r"|\bhtpasswd -[a-zA-Z]{0,3}b[a-zA-Z]{0,3} \S{1,64} \S{1,64} |\b(?:un)?zip (?:-\w{1,4} )?-P "
    r"|\brequirepass |(?i:identified by )(?=[\"'])"
    r"|[Aa]uth[=(]\(?[\"'][^\"'\n]{1,64}[\"'], ?"
)
_USER_AND_PASSWORD = re.compile(
    r"\b(?:creds|credentials|login)(?::| is| are):? [\w.@-]{1,64}(?: / |[/:](?!/))", re.I
)
# define('KEY', '...'), setKey('...') and <entry name="key">...
_DEFINITION = re.compile(
    r"\([\"']([\w-]{1,64})[\"'], ?(?=[\"'])|\b(?:set|with)(\w{1,64})\((?=[\"'])"
    r"|(?:name|key)=\"([\w.-]{1,64})\">"
)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|apikey) +", re.IGNORECASE)
_BEARER = re.compile(r"\bbearer +", re.IGNORECASE)

_BARE_VALUE = re.compile(
    r"(?:(?![&;,][A-Za-z_][\w.-]{0,30}[=:]|;(?:User|Data|Initial|Integrated|Persist)\b"
    r"|</|\)?\]\()"
    rf"[^\s\"'`|，；！？{UNSPACED}]|['|](?=\w))*+"
)
# A generated password may begin with a sign that would otherwise open a list, an object or a tag.
_OPENS_WITH_A_SIGN = re.compile(
    r"[\[{<&;](?=\S{0,64}?[0-9])(?=\S{0,64}?[A-Z])[^\s\"',:=/]{7,64}+(?<![]}>;.)])(?![^\s\"'])"
)
_UP_TO_A_QUOTE = re.compile(r"[^\s\"',]{0,64}")
_PERCENT_ENCODED = re.compile(r"(?<==)[\w.~+-]*+%[\w.~+%-]*+")
_PLACEHOLDER = re.compile(
    r"![a-z]+|.*\$[{(].*|\(.*|.*>@<.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+(?:[{\[].*)?|%\(?\w*\)?[s%]|[<{].*[>}]|\{\{.*|<\w+|\[[A-Z_]+[a-z]*\]?"
    r"|[\W_]*|(?i:x+|.*x{6}.*|.*\*{4}.*|(?:your|insert|replace|enter)[ _-].*|.*[_-]here)"
    r"|.{0,12}(?:\.\.\.|…).{0,6}|\w+://.*|~?/[\w.-]+/[a-z0-9_./-]+|\./.*|[0-9]{4}-[0-9]{2}-[0-9]{2}.*"
)
_CODE = re.compile(
    r"(?:[A-Za-z_$]+|[a-z]+[0-9]{1,3}(?=\()|[\w$]*[._][\w.]*)[(\[].*"  # A call or a subscript
    r"|[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_]\w*)+!?(?<![^A-Za-z_!])"  # An attribute
    r"|[a-z_]\w*(?:\.[A-Za-z_]\w*)*\.\w*(?:_|pass|key|token)\w*"
    r"|(?:self|this|config|settings|env|args|process)\..*",
    re.ASCII,
)
_ASSIGNED_CALL = re.compile(r"(?<= = )[a-z][a-z0-9]{2,40}\([\w.]{0,64}[)\"',]")
_DOTTED_TOKEN = re.compile(r"(?=.*[0-9][a-z]{1,3}[0-9A-Z].*[0-9])[\w-]+(?:\.[\w-]+)+")
_NAME = re.compile(r"[A-Za-z0-9]*_\w+|[a-z]+(?:[A-Z][a-z]+)+[0-9]?|[a-z]*(?:password|pwd?)[0-9]")
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]*(?:Str|String|Bytes|Type|Token|Key|Secret|Credential)s?")
_WORDS = re.compile(r"[^\W\d_](?:[a-zß-ÿа-я'’]*|[A-Z]*)(?:[-/][^\W\d_]+)*[!?]?")
_SLUG = re.compile(
    r"(?:[A-Za-z][a-z]*[-_/.:]){2}.*|(?i:(?:sha|aes|md|utf|rsa|argon|pbkdf|wpa)-?\d+\w{0,2})"
)
_QUANTITY = re.compile(r"[0-9]{1,4}(?:%|\+|-[0-9]{1,3}|-[a-z]+)")
_NOT_RANDOM = re.compile(r"[ {}]|^[A-Z_]+$|\.(?:json|csv|txt|pdf|png|jpe?g|gz|zip|parquet|pem)$")
_SYLLABLES = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_CHANGE_OF_CASE_OR_DIGIT = re.compile(r"(?=[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z][0-9]|[0-9][A-Za-z])")
_END_OF_CLAUSE = re.compile(r"[.,]?(?:\r?\n|\Z)|[.,] |[\"']")
_OWN_PASSWORD = re.compile(r"(?i)\bmy(?: \w{1,12})? password is \Z")
# What a text says about a password, where it could also give the password.
_ADJECTIVE = re.compile(r"[a-z]+(?:ed|ing|ly|ble|less)")
"""It describes the password in a sentence. As the value of a key, it is the password."""
_DESCRIPTIONS = re.compile(
    rf"(?i){_PASSWORD}|(?:in|un)?(?:correct|valid|secure|safe|known|set|changed|available|defined)"
    r"|(?:requir|expir|redact|updat|disabl|enabl|encrypt|hash|protect|reject|accept|sav|mask|remov"
    r"|provid|filter|need|lock|compromis|omitt|configur|generat|stor|fail|pass|verifi)ed|missing"
    r"|pending|\w{3,}(?:lich|atoire|atori[ao]|atóri[ao]|[aá]lid[ao]|ельно|ный)|requise?"
    r"|broken|already|always|almost|about|longer|shorter|stronger|never|still|neither|either|pretty"
    r"|rather|simple|complex|some\w+|written|shown|visible|twelve|sixteen|twenty|between|because"
    r"|null|nil|none|true|false|yes|no|not|str|string|text|varchar|bytes|any|secret|empty"
    r"|blank|wrong|right|weak|strong|short|long|good|bad|fine|okay|same|different|optional|hidden"
    r"|mandatory|private|confidential|important|necessary|reset|lost|gone|forgotten|stolen|ready"
    r"|sent|here|there|below|above|what|this|that|old|new|temporary|default|unique|sensitive|login"
    r"|case-\w+|continue|proceed|access|await|falsch|abgelaufen|ungültig|incorrecta|incorrecte"
)


def find(view: View) -> Iterator[Span]:
    """The secrets, as spans of the raw text."""
    if not may_have_label(view):
        return
    read_to = 0
    for label, field in sorted(_labelled(view), key=lambda found: found[1].start):
        if field.start < read_to:
            continue
        start, end = _extent(view.text, label, field)
        # In `password=a%20b`, the encoded space is a part of the value.
        if not field.quoted and (
            encoded := _PERCENT_ENCODED.match(view.raw, view.raw_start(start))
        ):
            end = max(end, start + len(View(encoded[0]).text))
        read_to = start if field.quoted else end
        if _is_secret(view.text, label, field._replace(start=start, end=end)):
            kind = "PASSWORD" if label is Label.PASSWORD else "API_KEY"
            yield from view.to_raw([Span(kind, start, end)])


def may_have_label(view: View) -> bool:
    return any(map(view.text.lower().__contains__, _PARTS_OF_LABELS))


def pending(text: str) -> int:
    """Where a word begins that the next words could call a password."""
    tail = _MAY_PRECEDE_LABEL.match(text)
    return tail.start() if tail and re.search("[0-9]", tail[0]) else len(text)


def is_label(name: str) -> bool:
    return _label_of(name) is not None


@lru_cache(maxsize=1024)
def _label_of(key: str) -> Label | None:
    words = " ".join(words_of(key)).removesuffix(" is")
    return next((label for ending, label in _LABELS if ending.search(words)), None)


def _labelled(view: View) -> Iterator[tuple[Label, Field]]:
    text = view.text
    for field in Layout(view, is_label).fields:
        if (label := _label_of(field.key)) and _has_value(text, field):
            yield label, field
    sentences = _SENTENCES if _MAY_BE_SAID.search(text.lower()) else ()
    for found in (found for sentence in sentences for found in sentence.finditer(text)):
        if label := _label_of(found["key"]):
            yield label, _field(view, found, "sentence" if found["verb"] else "heading")
    for found in _DEFINITION.finditer(text):
        if label := _label_of(found[found.lastindex or 0]):
            yield label, _field(view, found, "cell")
    for found in _BEFORE_LABEL.finditer(text):
        start = found.start() + found["value"].startswith((*"\"'`",))
        yield Label.PASSWORD, Field("", start, start, "heading")
    for found in _USER_AND_PASSWORD.finditer(text):
        yield Label.PASSWORD, _field(view, found, "heading")
    for found in _COMMAND.finditer(text):
        yield Label.PASSWORD, _field(view, found, "cell")
    for found in _BEARER.finditer(text):
        yield Label.TOKEN, _field(view, found, "heading")


def _has_value(text: str, field: Field) -> bool:
    """The layout shows no value where one begins with a bracket or a like sign."""
    if field.start < field.end or _OPENS_WITH_A_SIGN.match(text, field.start):
        return True
    return _looks_generated(text[field.start : match_end(_UP_TO_A_QUOTE, text, field.start)])


def _field(view: View, label: re.Match[str], form: Form) -> Field:
    """The value after a label, with the form whose values are as surely literals as this one."""
    quoted = quoted_value(view, label.end())
    return Field("", *(quoted or (label.end(), label.end())), form, bool(quoted))


def _extent(text: str, label: Label, field: Field) -> tuple[int, int]:
    """Without quotes, a value ends at a space or at the next setting."""
    scheme = None if label is Label.PASSWORD else _SCHEME.match(text, field.start)
    start = scheme.end() if scheme else field.start
    if field.quoted:
        return start, field.end
    limit = field.end if field.form == "cell" and field.key else len(text)
    value = _BARE_VALUE.match(text, start, limit)
    assert value
    return start, start + len(value[0].rstrip(".,;:)]}*"))


def _is_secret(text: str, label: Label, field: Field) -> bool:
    value = text[field.start : min(field.end, field.start + 200)]
    if label is Label.PASSWORD and _looks_generated(value):
        return True
    if len(value) < (4 if label is Label.PASSWORD else 8) or _PLACEHOLDER.fullmatch(value):
        return False
    is_code = _CODE.fullmatch(value) and not _DOTTED_TOKEN.fullmatch(value)
    is_code = is_code or bool(_ASSIGNED_CALL.match(text, field.start))
    if not field.quoted and (is_code or text.startswith(":", field.end)):
        return False
    is_prose = field.form in ("sentence", "heading") and not field.quoted
    is_setting = bool(field.key) and " " not in field.key and field.form != "heading"
    if label is Label.TOKEN or (label is Label.CREDENTIAL and is_prose and not is_setting):
        return _looks_random(value)
    if _DESCRIPTIONS.fullmatch(value.rstrip("!?")) or _TYPE_NAME.fullmatch(value):
        return False
    if is_prose and not is_setting and _ADJECTIVE.fullmatch(value):
        return False
    if label is Label.CREDENTIAL and " " in value:
        return False
    if re.fullmatch(r"[A-Z_]+|[a-z_]+", value) and "_" in value and is_label(value):
        return False  # It names a variable: "OPENAI_API_KEY".
    if field.quoted:  # A message for users speaks of the password.
        return " " not in value or not re.search(
            rf"(?i){_PASSWORD}|\b(?:must|field|required)\b", value
        )
    in_code = text.endswith((" = ", "== ", " := "), 0, field.start) or text.startswith(
        (*",)",), field.end
    )
    is_word = _WORDS.fullmatch(value)
    if in_code and field.form != "cell" and (is_word or _NAME.fullmatch(value)):
        return False
    if not is_prose:
        return True
    if is_word:
        is_own = len(value) > 5 and _OWN_PASSWORD.search(
            text, max(0, field.start - 48), field.start
        )
        return field.form == "sentence" and bool(is_own or _END_OF_CLAUSE.match(text, field.end))
    is_mixed = field.form == "sentence" or re.search(r"\d", value)
    is_term = _SLUG.fullmatch(value) or _QUANTITY.fullmatch(value)
    return len(value) >= 6 and bool(is_mixed) and not is_term


def _looks_generated(value: str) -> bool:
    """Whether a password is too random to be code or a placeholder, whatever brackets it has."""
    if len(value) < 10 or value.islower() or value.isupper() or re.search(r"[\s/]", value):
        return False
    has_few_words = sum(map(len, _SYLLABLES.findall(value))) < len(value) / 2
    is_mixed = len(_CHANGE_OF_CASE_OR_DIGIT.findall(value)) >= 2
    return has_few_words and is_mixed and bool(re.search(r"[0-9!@#%^&*?+=]", value))


def _looks_random(value: str) -> bool:
    parts = re.split(r"[\W_]+", value)
    words = sum(bool(re.fullmatch("[a-z]{4,}[0-9]?", part)) for part in parts)
    if words and max(map(len, parts)) < 12:
        return False  # Words with signs between them: a path or a slug.
    if len(value) < 16 or _NOT_RANDOM.search(value) or _SLUG.fullmatch(value):
        return False
    digits, in_words = sum(map(str.isdigit, value)), sum(map(len, _SYLLABLES.findall(value)))
    return digits < len(value) and in_words < len(value) * (0.9 if digits else 0.6)
