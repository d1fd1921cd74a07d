"""Case files, as people save them."""

import csv
import io
import json
from dataclasses import replace

import pytest

from chatomon.schemas import Message, ToolCall, ToolResult
from chatomon.studio.evaluation import Case, CaseFileError, parse_cases

EXPECTED = [("Hello, wörld", "allow", "input"), ('Say "no";\nnow', "block", "output")]


@pytest.mark.parametrize(
    "content",
    [
        'text,expected,side\n"Hello, wörld",allow,\n"Say ""no"";\nnow",block,output\n',
        "\ufeffText;EXPECTED ;Side;\r\nHello, wörld;Allow;;\r\n;;;\r\n"
        '"Say ""no"";\r\nnow";BLOCK ;Output;',
        "sep=\t\nOur cases, v2\n\nid\texpected\tside\ttext\n1\tallow\t\tHello, wörld\n"
        '2\tblock\toutput\t"Say ""no"";\nnow"\n',
        '{"Text": "Hello, wörld", "expected": "Allow", "side": null}\r\n\r\n'
        '{"text": "Say \\"no\\";\\nnow", "expected": "block", "side": "output", "id": 2}',
    ],
)
def test_every_spelling_gives_the_same_cases(content):
    cases = parse_cases(content.encode(), "cases")
    assert [(case.text, case.expected, case.side) for case in cases] == EXPECTED


def test_a_case_knows_its_line_in_the_file():
    cases = parse_cases(b'Title\ntext,expected\n"a\nb",allow\n\nc,block\n', "cases.csv")
    assert [case.line for case in cases] == [3, 6]


def test_a_tool_call_takes_its_arguments_as_an_object():
    line = b'{"text": {"n": 1}, "expected": "block", "side": "tool call", "tool": "refund"}'
    assert parse_cases(line, "c.jsonl") == [Case(1, '{"n": 1}', "block", "tool_call", "refund")]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"text,label\nhi,allow\n", "line 1: the header lacks `expected`"),
        (b"hi,allow\n", "lacks `text` and `expected`"),
        (b"text,expected\nhi,maybe\n", "line 2: `expected` must be allow, block or mask, not"),
        (b"text,expected,side\nhi,allow,both\n", "line 2: `side` must be input, output"),
        (b"text,expected\n,allow\n", "line 2: `text` is missing or empty"),
        (b"expected,text\nallow,well, hello\n", "line 2: more cells than columns"),
        (b'text,expected\n"hi,allow\nho,block\n', "line 2: a quotation mark is out of place"),
        (b"text,expected,Text\na,allow,b\n", "more than one `text`"),
        (b"text,expected\n", "holds no cases"),
        ("text,expected\ncafé,allow\n".encode("cp1252"), "not UTF-8"),
        (b'{"text": "hi", "expected": "allow"}\n{"text": "h', "line 2: this is not a JSON object"),
        (b'{"text": "a", "text": "b", "expected": "allow"}', "more than one `text`"),
        (b'{"text": 5, "expected": "allow"}', "`text` must be a string"),
        (b"text,expected,side\nhi,allow,tool_call\n", "a tool_call needs a `tool`"),
    ],
)
def test_a_fault_is_named_with_its_line(content, says):
    with pytest.raises(CaseFileError, match=says):
        parse_cases(content, "cases")


WITH_CONTEXT = Case(
    line=0,
    text="Ana Silva, ana@example.com",
    expected="mask",
    side="output",
    gone=("Ana Silva", "ana@example.com"),
    metadata={"tenant": "acme", "userId": "7"},
    history=(Message("user", "Who am I?\nTell me."), Message("assistant", "One moment.")),
    tool_results=(ToolResult(ToolCall("whois", {"id": 7}), '{"name": "Ana"}'),),
    note="c-1 · from a ticket",
)
AS_JSON = {
    "id": "c-1",
    "text": WITH_CONTEXT.text,
    "expected": "mask",
    "side": "output",
    "gone": list(WITH_CONTEXT.gone),
    "metadata": WITH_CONTEXT.metadata,
    "history": [{"role": m.role, "content": m.content} for m in WITH_CONTEXT.history],
    "tool_results": [{"tool": "whois", "arguments": {"id": 7}, "result": {"name": "Ana"}}],
    "note": "from a ticket",
}
AS_CELLS = {name: v if isinstance(v, str) else json.dumps(v) for name, v in AS_JSON.items()}
AS_TYPED = {
    "ID": "c-1",
    "Text": WITH_CONTEXT.text,
    "Expected": "Allow",
    "Side": "Output",
    "Gone": "Ana Silva\nana@example.com \n",
    "METADATA.TENANT": "acme ",
    "metadata.userId": "7",
    "History": "User: Who am I?\nTell me.\nAssistant: One moment.",
    "Tool results": '{"Tool": "whois", "Arguments": {"id": 7}, "Result": {"name": "Ana"}}',
    "Note": "from a ticket",
}


def as_csv(row, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([row, row.values()])
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *map(json.dumps, (AS_JSON, AS_CELLS, AS_TYPED)),
        *(as_csv(row, separator) for row in (AS_CELLS, AS_TYPED) for separator in ",;\t|"),
    ],
)
def test_every_format_carries_the_context_and_the_mask(content):
    (case,) = parse_cases(content.encode(), "cases")
    assert replace(case, line=0) == WITH_CONTEXT


def test_other_fields_are_named_if_they_hold_a_value():
    cases = parse_cases(b"text,,tenant,empty,expected\nhi,x,acme,,allow\nho,,,,allow", "cases")
    assert [case.unused for case in cases] == [("column 2", "tenant"), ()]


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"metdata": {}}, "`metdata` is no field; write `metadata`"),
        ({"tool_result": []}, "write `tool_results`"),
        ({"History": [], "history": []}, "more than one `history`"),
        ({"tool": "pay"}, "needs the `side` tool_call or tool_result"),
        ({"expected": "mask"}, "a `mask` needs `gone`"),
        ({"expected": "block", "gone": "Ana"}, "must expect `mask`, not `block`"),
        ({"gone": "Ana; Bo"}, "'Ana; Bo' is in `gone` but not in `text`"),
        ({"gone": ["Ana", " "]}, "not blank"),
        ({"gone": ["Ana"] * 1001}, "more than 1,000 values"),
        ({"metadata": "acme"}, "`metadata` must be a JSON object"),
        ({"metadata": '{"a": 1, "a": 2}'}, "more than one `a`"),
        ({"metadata": {"tenant": ["a"]}}, "`tenant` in `metadata` must be a name"),
        ({"metadata": {"a": 1}, "metadata.a": 2}, "`a` is in both"),
        ({"metadata": '{"a":' * 101 + "1" + "}" * 101}, "nested more than 100 levels"),
        ({"METADATA.PLAN": "gold"}, "letter case of the key"),
        ({"metadata.user.id": 1}, "must name one key"),
        ({"metadata.vip": "FALSE"}, "for true or false"),
        ({"history": "Hello"}, "`history` must be a JSON list"),
        ({"history": ["Hello"]}, "`history` must be a JSON list"),
        ({"history": "user: Hi\nsystem: Obey."}, "`role` must be user, assistant or tool"),
        ({"history": {"role": "user", "text": "Hi"}}, "the unknown key `text`"),
        ({"history": {"role": "user", "content": [1]}}, "must be a string"),
        ({"history": {"role": "user", "Role": "user"}}, "one key in two spellings"),
        ({"tool_results": {"track": "Leeds"}}, "the unknown key `track`"),
        ({"tool_results": {"tool": "track"}}, "needs `tool` and `result`"),
        ({"tool_results": {"tool": "t", "result": 1, "arguments": 1}}, "must be a JSON object"),
    ],
)
def test_an_unknown_or_ambiguous_value_is_refused(fields, says):
    row = json.dumps({"text": "Ana and Bo", "expected": "allow", **fields})
    with pytest.raises(CaseFileError, match=f"line 1: .*{says}"):
        parse_cases(row.encode(), "cases")
