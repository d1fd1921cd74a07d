"""Makes web pages, tables and records read like the plain text that the heads were trained on.

A rewritten text keeps its length, so a place in it is that place in the original.
"""

import regex

from chatomon._text.spans import Span
from chatomon.orbitals.local.sentences import BREAK, firm_parts

_INLINE = "a|abbr|b|cite|code|em|font|i|mark|small|span|strong|sub|sup|time|u"
_BLOCK = (
    "article|aside|blockquote|body|button|caption|center|col|colgroup|d[dlt]|div|figcaption|figure"
    "|footer|form|h[1-6]|head|header|hr|html|img|input|label|li|link|main|meta|nav|[ou]l|option|p"
    "|pre|section|select|t[dhr]|table|tbody|tfoot|thead|title"
)
_ATTRIBUTE = r"""\s++[\w:-]{1,24}+(?:=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++))?"""
_HTML_TAG = regex.compile(
    rf"(?i)</?(?P<name>(?P<inline>{_INLINE})|(?P<line>br)|{_BLOCK})"
    rf"(?P<attribute>{_ATTRIBUTE})*+\s*+/?>"
)
_PRESENTATION = regex.compile(
    r"(?i)\s+(?:align|bgcolor|border|cell\w+|class|colspan|height|id|rel|role|rowspan|scope|style"
    r"|target|type|valign|width)=(?=.{0,24}\Z)\S+(?: \S+)?"
)
"""An attribute that only says how a page looks. A longer value could hold a sentence."""

_NOT_IN_LINK = r"""://[^\s,;|"']++(*SKIP)(*FAIL)|"""
_XML_TAG = regex.compile(r"</[\w:.-]++>|<(?P<name>[A-Za-z][\w:.-]*+)>")
_AFTER_KEY = regex.compile(rf"""{_NOT_IN_LINK}(?<=\w)(?:["']?[:=]["']|=)(?=\w)""")
_KEY = regex.compile(r"""(?P<key>[\w .:-]*?\w)(?:["']?[:=]["']|[=>])(?=\w)""")
_DELIMITER = regex.compile(
    _NOT_IN_LINK
    + r"""["']?(?: [|│] | (?<=[^\s:])(?:\t|\ {2,}+(?=\S))
               | (?<!\d)[,;](?=\S) | [,;](?=\S)(?!\d{3}\b) | &(?=\w++=) )["']?
      | ["'][)\]]?[,;]\ [(\[]?["']? | ,\ ["'] | (?<=\S)["']?\ (?=\w++=)""",
    regex.VERBOSE,
)
_FEWEST_DELIMITERS = 3
"""With fewer, a text may be a sentence or an address that was typed without spaces."""


def without_html(text: str) -> str:
    """Spaces in the place of HTML's tags. Attributes that may say something stay."""
    return _HTML_TAG.sub(_blanked_tag, text) if "<" in text else text


def with_values_apart(text: str) -> str:
    """Each cell of a table and each value of a record as a sentence, after its key if it has one.

    Read as one sentence, a row hides the names in it, or looks like an address.
    """
    text = _XML_TAG.sub(_element_as_key, without_html(text)) if "<" in text else text
    return "".join(_with_cells_apart(text[start:end]) for start, end in firm_parts(text))


def apart_from_key(span: Span, text: str) -> list[Span]:
    """A span that has run on from a key into its value, without the sign between them in `text`.

    A key may be a name, but is no part of an address.
    """
    if not (key := _KEY.match(text, span.start, span.end)):
        return [span]
    value = span._replace(start=key.end())
    return [span._replace(end=key.end("key")), value] if span.type == "PERSON" else [value]


def _blanked_tag(tag: regex.Match[str]) -> str:
    edge = " " if tag["inline"] else "\n" if tag["line"] else BREAK
    attributes = "".join(
        " " * len(attribute) if _PRESENTATION.fullmatch(attribute) else attribute
        for attribute in tag.captures("attribute")
    )
    before = edge.ljust(tag.end("name") - tag.start())
    return f"{before}{attributes}".ljust(len(tag[0]) - 1) + (edge if attributes.strip() else " ")


def _element_as_key(tag: regex.Match[str]) -> str:
    return f"{BREAK}{tag['name']} " if tag["name"] else BREAK.ljust(len(tag[0]))


def _with_cells_apart(text: str) -> str:
    if len(_DELIMITER.findall(text)) >= _FEWEST_DELIMITERS:
        text = "".join(map(_row_apart, text.splitlines(keepends=True)))
    return _AFTER_KEY.sub(lambda sign: " " if sign[0] == "=" else f"{sign[0][:-2]}: ", text)


def _row_apart(line: str) -> str:
    row, delimiters = _DELIMITER.subn(lambda delimiter: BREAK.ljust(len(delimiter[0])), line)
    return row.replace("\n", BREAK) if delimiters else line
