"""Case files, as people save them."""

import pytest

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
