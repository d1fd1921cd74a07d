"""Every key here is made up when the tests run, so that no scanner takes this file for a leak."""

import json
import random
import string
from base64 import urlsafe_b64encode

import pytest
from hypothesis import given

from chatomon.orbitals import SecretsOrbital
from tests.orbitals.driving import (
    assert_streams_as_a_whole,
    chunkings,
    masked,
    streamed,
    verdict_on,
)

SECRETS = SecretsOrbital()
HEX, UPPER = "0123456789abcdef", string.ascii_uppercase + "234567"


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def armoured(kind, body):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----"


KEYS = [
    *(
        prefix + noise(48)
        for prefix in ("sk-", "sk-proj-a_b-", "sk-ant-api03-", "sk_live_", "gsk_")
    ),
    *(prefix + noise(36) for prefix in ("ghp_", "hf_", "npm_", "glpat-", "whsec_", "xoxb-12-34-")),
    *(prefix + noise(24) for prefix in ("glft-", "glimt-", "glagent-", "glsoat-", "glffct-")),
    f"sk-{noise(9)}_{noise(8)}-{noise(10)}",
    *(prefix + noise(82) for prefix in ("github_pat_", "ya29.", "pypi-AgE", "xai-", "ATATT3")),
    *(prefix + noise(32, HEX) for prefix in ("SK", "shpat_", "dapi", "key-", "sk-")),
    *(prefix + noise(64) for prefix in ("nvapi-", "csk-", "1//0", "AQ.Ab8", "EAAG", "tvly-dev-")),
    *(prefix + noise(64) for prefix in ("xoxc-1-", "xoxe.xoxp-1-", "glsa_", "dp.pt.", "sntrys_")),
    *(prefix + noise(40) for prefix in ("fw_", "figd_", "vcp_", "nfp_", "tskey-auth-")),
    *(prefix + noise(64, HEX) for prefix in ("sk_", "xkeysib-", f"pat{noise(14)}.")),
    *(prefix + noise(36, HEX + "-") for prefix in ("sk-lf-", "pat-na1-")),
    f"{noise(52)}JQQJ99{noise(26)}",
    f"abc8Q~{noise(34)}",
    f"ghs_123_eyJ{noise(20)}.{noise(30)}.{noise(40)}",
    f"M{noise(25)}.{noise(6)}.{noise(38)}",
    noise(32, HEX) + "-us14",
    "bedrock-api-key-" + noise(130),
    "AGE-SECRET-KEY-1" + noise(58, UPPER),
    "AKIA" + noise(16, UPPER),
    "AIza" + noise(35),
    f"SG.{noise(22)}.{noise(43)}",
    "123456789:AA" + noise(33),
]
JWT = ".".join(
    urlsafe_b64encode(part).decode().rstrip("=")
    for part in (b'{"alg":"HS256"}', b'{"sub":"kim"}', noise(32).encode())
)
BODY = f"{noise(64)}\n{noise(63)}+\n{noise(6)}=="
PRIVATE = armoured("RSA PRIVATE KEY", BODY)


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:6])
@pytest.mark.parametrize(
    "frame", ["Use {}.", "KEY_{}", "a\\n{}", '"{}",', "密钥是{}吗", "?key={}&a=1"]
)
async def test_a_providers_key_is_masked_whole(key, frame):
    assert await masked(SECRETS, frame.format(key)) == frame.format("[API_KEY]")


@pytest.mark.parametrize(
    ("frame", "secret", "kind"),
    [
        ("It is {}. Thanks", JWT, "JWT"),
        ("Authorization: Bearer {}", JWT, "JWT"),
        ("Authorization: Bearer {}", noise(40), "API_KEY"),
        ("aws_secret_access_key = {}", noise(38) + "/+", "API_KEY"),
        ("AccountName=a;AccountKey={};", noise(86) + "==", "API_KEY"),
        ("My API key is {}.", noise(32, HEX), "API_KEY"),
        ("https://hooks.slack.com/services/{}", f"T01/B02/{noise(24)}", "API_KEY"),
        ("postgres://kim:{}@db.example.org:5432/app", "p@ss:w#rd", "PASSWORD"),
        ("refresh_token={}", noise(40), "API_KEY"),
        ("JWT_SECRET={}", noise(40), "API_KEY"),
        ("Authorization: Token {}", noise(40, HEX), "API_KEY"),
        ("API key:\n{}", noise(40), "API_KEY"),
        ('\\"api_key\\": \\"{}\\"', noise(40), "API_KEY"),
        ("jdbc:mysql://db/app?user=kim&password={}&ssl=true", "tr0ub&dor", "PASSWORD"),
        ("Server=db;Pwd={};", "s3cret!", "PASSWORD"),
        ("My password is {}.", "hunter2", "PASSWORD"),
        ('password = "{}"', "Kt7vRw;92Lm", "PASSWORD"),
        ("I set my password to {} but it is refused", "hunter22", "PASSWORD"),
        ("DB_PASS={}", "hunter22", "PASSWORD"),
        ("?password={}&next=1", "two%20words%26a%3Db", "PASSWORD"),
        ("db://kim:{}@host", "a/b1", "PASSWORD"),
        ("{} is my password", "hunter22", "PASSWORD"),
        ("{{'Authorization': 'Basic {}'}}", "a2ltOnB3", "API_KEY"),
        ("redis://:{}@localhost", "12345", "PASSWORD"),
        ("Here:\n{}\nIs it valid?", PRIVATE, "PRIVATE_KEY"),
        ("{} ok", PRIVATE.replace("\n", "\\n"), "PRIVATE_KEY"),
        ("{}", armoured("PGP PRIVATE KEY BLOCK", f"Version: 2-b\n\n{BODY}"), "PRIVATE_KEY"),
        ("{}\nIt was cut off.", PRIVATE.rpartition("\n")[0], "PRIVATE_KEY"),
    ],
    ids=lambda value: value[:12],
)
async def test_other_secrets_are_masked_whole(frame, secret, kind):
    assert await masked(SECRETS, frame.format(secret)) == frame.format(f"[{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "A task-management-system-overview and sk-learn-is-a-library-for-models",
        f"Commit {noise(40, HEX)}, order 123e4567-e89b-12d3-a456-426614174000",
        "Your password is incorrect. Password: 8 characters, PWD=/home/kim2",
        "Reset your password: https://example.org/r/12345 or set password=${DB_PASS_1}",
        "password = base64.b64decode(blob); apiKey = process.env.AUTH0_MANAGEMENT_API_KEY",
        "call(\n    api_key,\n    default_on=True,\n    access_token: SecretStr,\n)",
        "next_page_token=" + noise(40),
        "pk_live_" + noise(24),
        "api_key = YOUR_API_KEY_GOES_RIGHT_HERE",
        "https://example.org:8080?to=kim@example.org and ssh://git@example.org",
        "postgres://kim:${PASSWORD}@db and postgres://kim:[PASSWORD]@db",
        armoured("PRIVATE KEY", "and it ends with"),
        armoured("CERTIFICATE", BODY),
    ],
    ids=lambda text: text[:12],
)
async def test_what_only_looks_secret_is_left_alone(text):
    assert (await verdict_on(SECRETS, text)).action == "allow"


async def test_in_json_a_key_labels_its_value():
    message = json.dumps({"clientSecret": noise(40), "id": noise(40), "pem": PRIVATE})
    verdict = await verdict_on(SECRETS, message, "tool_result", is_json=True)
    assert list(json.loads(verdict.text).values()) == ["[API_KEY]", noise(40), "[PRIVATE_KEY]"]


async def test_in_json_a_name_labels_the_value_beside_it():
    message = json.dumps([{"name": name, "value": "tiger"} for name in ("DB_PASSWORD", "DB_USER")])
    verdict = await verdict_on(SECRETS, message, "tool_result", is_json=True)
    assert [each["value"] for each in json.loads(verdict.text)] == ["[PASSWORD]", "tiger"]


async def test_it_can_block_without_repeating_the_secret():
    verdict = await verdict_on(SecretsOrbital(action="block"), KEYS[0], "output")
    assert verdict.reason == "secrets_found" and KEYS[0] not in repr(verdict)


def test_a_stream_goes_word_by_word_and_holds_a_private_key_whole():
    pieces = streamed(SECRETS, ["Here ", "it ", "is: ", *PRIVATE.splitlines(True), " Bye ", "now"])
    assert pieces == ["Here ", "it ", "is: ", "[PRIVATE_KEY] Bye ", "now"]


class Searching(SecretsOrbital):
    """With a search of its own, it takes no short cut."""

    def find(self, text):
        return super().find(text)


def test_plain_words_leave_a_stream_unsearched_just_as_they_would_searched():
    assert SECRETS.needs_no_check("parcel, ", "Your ")
    assert not SECRETS.needs_no_check("tulips ", "p%61ssword: ")
    assert not Searching().needs_no_check("parcel, ", "Your ")
    rng, searching = random.Random(5), Searching()
    words = [
        "tulips ",
        "My ",
        "is ",
        "Basic ",
        "aTpsZWUh ",
        "user,pwd\n",
        "kim,",
        "sk-",
        "\n",
        ". ",
    ]
    words += ["password", "p%61ssword", ": ", '"', "db://kim:", "@host ", *PRIVATE.splitlines(True)]
    for _ in range(200):
        chunks = ["Re ", *rng.choices([*words, KEYS[0]], k=10)]
        assert streamed(SECRETS, chunks) == streamed(searching, chunks)


FRAGMENTS = [
    KEYS[0],
    KEYS[-1],
    JWT,
    PRIVATE,
    *PRIVATE.splitlines(True),
    noise(30, HEX),
    *"  \n.密@",
]


@given(
    chunkings(
        [
            *FRAGMENTS,
            "api key: ",
            "Bearer ",
            "password=",
            "db://kim:",
            "x@host",
            '"',
            " is my ",
            "password",
            "a1b2c3",
        ]
    )
)
def test_any_chunking_gives_the_unstreamed_reply(chunks):
    assert_streams_as_a_whole(SECRETS, chunks)


@pytest.mark.parametrize(
    "frame", ['{{"password": "{}"}}', "DB_PASSWORD={}\n", "My password is {}", "user,pwd\nkim,{}"]
)
@pytest.mark.parametrize(
    "password",
    ["(sZe2QJ7cb^xuQ", "fhW(d7(i<qx7rV55", "xF7w[.LbIRa2f9", "}im&3R8p}LI#", "a6vG#m$(aR$"],
)
async def test_a_generated_password_is_not_taken_for_code_or_a_placeholder(frame, password):
    assert await masked(SECRETS, frame.format(password)) == frame.format("[PASSWORD]")
