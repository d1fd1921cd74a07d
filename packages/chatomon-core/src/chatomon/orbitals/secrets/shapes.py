"""Secrets that their published shapes show."""

import re
from base64 import b64decode
from collections.abc import Iterator

import regex

from chatomon._text.spans import Span
from chatomon._text.view import View

_NOT_WORDS = r"[\w-]{0,80}?(?:[A-Za-z0-9]{16}|[a-z0-9][A-Z]|[0-9][a-z]{1,3}[0-9])"
# Every shape fails within a bounded distance or uses up what it has read, so the search is linear.
_KEYS = {
    "OpenAI, Anthropic, DeepSeek, Cerebras": rf"c?sk-(?={_NOT_WORDS})[\w-]{{20,}}+",
    "Stripe": r"[sr]k_(?:live|test|prod)_\w{16,}+|whsec_[\w+/=]{24,}+",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|(?:ABSK|bedrock-api-key-)[\w+/=]{80,}+",
    "Azure": r"[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{18,}+=*|[\w~.]{3}[78]Q~[\w~.-]{30,33}[\w~-]",
    "Google": r"AIza[\w-]{35,}+|ya29\.[\w.-]{29,}[\w-]|GOCSPX-[\w-]{24,}+",
    "Google's refresh tokens and newer keys": r"(?:1//0|AQ\.Ab)[\w-]{40,}+",
    "GitHub": r"ghs_[0-9]{1,12}_eyJ[\w.-]{30,}[\w-]|gh[pousr]_\w{30,}+|github_pat_\w{40,}+",
    "GitLab": r"(?:gl(?:pat|dt|rtr?|ptt|oas|cbt|ft|imt|agent|soat|ffct|wt)-|GR1348941)"
    r"[\w.-]{19,}[\w-]",
    "Slack": r"(?:(?:xoxe\.)?xox[abceoprs]|xapp)-[0-9][\w-]{12,}+",
    "Discord": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}+",
    "Meta, Square": r"EAA(?=[\w-]{0,40}?[a-z])[\w-]{60,}+",
    "Hugging Face": r"hf_[A-Za-z0-9]{30,}+",
    "Groq, xAI, Perplexity, Replicate": r"(?:gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{32,}+",
    "NVIDIA, Tavily, Fireworks": r"(?:nvapi|tvly)-[\w-]{32,}+|fw_[A-Za-z0-9]{24,}+",
    "ElevenLabs, Sentry": r"(?:sk|sntryu)_[0-9a-f]{48,}+|sntrys_[\w+/=]{60,}+",
    "Langfuse, HubSpot": r"(?:sk-lf|pat-(?:na|eu|ap)[0-9])-[0-9a-f-]{36}",
    "Brevo, Mailchimp": r"xkeysib-[\w-]{64,}+|[0-9a-f]{32}-us[0-9]{1,2}\b",
    "Airtable, Postman": r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}|PMAK-[0-9a-f-]{59}",
    "Grafana, New Relic": r"gl(?:sa|c)_[\w+/=]{40,}+|NRAK-[A-Z0-9]{27}",
    "Vercel, Netlify, Figma": r"(?:vc[pk]|nfp)_[A-Za-z0-9]{36,}+|figd_[\w-]{40,}+",
    "Doppler, Tailscale": r"dp\.(?:pt|st|sa|ct)\.[\w.-]{39,}\w|tskey-[a-z]{3,7}-[\w-]{30,}+",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "LangSmith, Pinecone": r"(?:lsv2_(?:pt|sk)|pcsk)_\w{32,}+",
    "npm, PyPI, Docker": r"npm_[A-Za-z0-9]{36,}+|pypi-AgE[\w-]{40,}+|dckr_pat_[\w-]{24,}+",
    "SendGrid, Twilio, Mailgun": r"SG\.[\w-]{22}\.[\w-]{40,}+|(?:SK|key-)[0-9a-f]{32}\b",
    "Shopify, Square": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32,}+|sq0(?:atp|csp)-[\w-]{22,}+",
    "DigitalOcean, Databricks": r"do[opr]_v1_[0-9a-f]{64,}+|dapi[0-9a-f]{32,}+",
    "HashiCorp Vault, Supabase": r"hv[sb]\.[\w-]{24,}+|sb(?:p|_secret)_[\w-]{30,}+",
    "Linear, Notion, Atlassian": r"(?:lin_api|ntn)_[A-Za-z0-9]{40,}+|ATATT3[\w=-]{40,}+",
    "Telegram": r"(?:bot)?[0-9]{8,10}:AA[\w-]{33,}+",
}
_KEY = re.compile(rf"(?<![A-Za-z0-9])(?=[\w.:/~-]{{20}})(?:{'|'.join(_KEYS.values())})", re.ASCII)
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/"
    r"(?P<secret>[\w/-]{24,}+)",
    re.ASCII,
)
_BASIC = re.compile(
    r"\b[Bb]asic (?P<secret>(?:[A-Za-z0-9+/]{4}){2,}+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)(?!\w)"
)
_EXAMPLE = re.compile(r"[xX]{12}|(?i:your[_-](?:\w{1,12}[_-])?(?:api|key|token))")
# Three parts if it is signed, and five if it is encrypted.
_JWT = re.compile(r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.[\w-]*+(?:(?:\.[\w-]++){1,3}|\.)", re.ASCII)
_URL_PASSWORD = re.compile(
    r"://[^\s/:\[\"<>]{0,128}+:(?![0-9]+[/?#,;)]|\$?\{|\$[A-Z_]+@|\*+@)"
    r"(?P<secret>[^\s/\"<>]+|[^\s@\"<>]{1,128}+)@(?=[\w\[])"
)
_DATA_SOURCE = re.compile(  # The connection strings of Go's MySQL driver and of Oracle.
    r"(?::(?=[^\s:@]{1,128}+@(?:tcp|unix)\()|oracle:\w{1,8}:\w{1,64}/)(?P<secret>[^\s@]{1,128}+)@"
)
_URL_TOKEN = re.compile(
    r"https?://(?=[A-Za-z]{0,40}[0-9])(?P<secret>\w{20,}+)(?::|:x-oauth-basic)?@"
)

_OPENING = "-----BEGIN"
_ARMOUR = re.compile(
    r"-----BEGIN(?P<kind>[A-Z0-9 ]{1,40})-----"
    r"(?:(?:[^-]++|-(?!----))*+(?P<end>-----END[A-Z0-9 ]{1,40}-----))?"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{16}")
_CUT_OFF_BODY = re.compile(
    r"(?:\s*+(?:[A-Za-z0-9+/=]{16,}+"
    r"|(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{1,80}+))++"
    r"(?:\r?\n[A-Za-z0-9+/=]++(?![^\r\n]))?"
)
_LAST_RUN = regex.compile(r"(?r)\S*+")

_SHAPES = (
    ("API_KEY", _KEY),
    ("API_KEY", _WEBHOOK),
    ("JWT", _JWT),
    ("API_KEY", _URL_TOKEN),
    ("PASSWORD", _URL_PASSWORD),
    ("PASSWORD", _DATA_SOURCE),
)


def find(view: View) -> Iterator[Span]:
    """The secrets, as spans of the raw text."""
    yield from view.to_raw(_find(view.text))
    if view.text != view.raw:  # A password in a URL may hold an encoded space or quote.
        for found in _URL_PASSWORD.finditer(view.raw):
            if "%" in found["secret"] and "\\" not in found["secret"]:
                yield Span("PASSWORD", *found.span("secret"))


def pending(text: str) -> int:
    """Where an unfinished private key or URL begins."""
    if (opening := text.rfind(_OPENING)) >= 0:
        block = _ARMOUR.match(text, opening)
        if not (block and block["end"]):
            return opening
    run = _LAST_RUN.match(text)
    assert run
    return run.start() if "://" in run[0] else len(text)


def may_reach_words(text: str) -> bool:
    """Whether the text may begin one of the shapes that go on after white space."""
    return _OPENING in text or "asic " in text


def _find(text: str) -> Iterator[Span]:
    for kind, shape in _SHAPES:
        for found in shape.finditer(text):
            if not _EXAMPLE.search(found[0]):
                yield Span(kind, *found.span(found.lastgroup or 0))
    for found in _BASIC.finditer(text):
        if re.fullmatch(rb"[!-~]*:[ -~\x80-\xff]*\n?", b64decode(found["secret"] + "==")):
            yield Span("API_KEY", *found.span("secret"))
    for block in _ARMOUR.finditer(text):
        if "PRIVATE KEY" not in block["kind"]:
            continue
        whole = block if block["end"] else _CUT_OFF_BODY.match(text, block.end())
        if whole and _KEY_MATERIAL.search(whole[0]):
            yield Span("PRIVATE_KEY", block.start(), whole.end())
