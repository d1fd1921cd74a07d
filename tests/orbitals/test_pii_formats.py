"""What is found, by the formats' specifications. «…» marks each value."""

import random
import re
import string

import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType
from stdnum import iban, luhn, numdb

from chatomon.orbitals import PIIOrbital

PII = PIIOrbital()

MARKED = {
    "EMAIL": """
        Write to «kim@example.org».
        <«o'neil+news@mail.example.co.uk»>, '«a_b@x-y.io»'
        **«kim@example.org»** [me](mailto:«kim@example.org»?subject=hi)
        «josé.müller@bücher.example» «почта@пример.рф» «राम@उदाहरण.भारत»
        «用户@例子.广告»，我的邮箱是«kim@example.org»谢谢
        «kim@example.org»입니다 «ｋｉｍ＠ｅｘａｍｐｌｅ．ｏｒｇ» «a@b.xn--p1ai»
        _«kim@example.org»_ «r&d@example.org» «"k,m"@example.org» «kim@[192.0.2.1]»
        https://example.org/?to=«kim%40example.org»&a=1
        «"kim lee"@example.org» email=«bounce+kim=example.org@example.net»
        «4155552671@sms.example.net» «kim@Q.com»
        Kim,https://example.com,«kim@example.org»;https://example.com:8080;«lee@example.org»
        {"site":"https://example.com","email":"«kim@example.org»"}
        Email «kim AT example DOT org»""",
    "PHONE": """
        It is «+44 20 7946 0958» 24 hours a day, or «+442079460958».
        «+46 (0)8 928 571 38» / «(+34) 612 345 678» / «+(49) 30 901820» / «+33.1.23.45.67.89»
        «0044 20 7946 0958» or «001-518-640-0854» or «011 44 20 7946 0958»
        «(415) 555-2671», «415.555.2671», «1-800-555-0199», «415 555 2671» («415-555-2671»)
        «415-555-2671x123», «(415)555-2671 ext. 12», «+1 415 555 2671, extension 9».
        «020 7946 0958» «020 7946 0959»
        «01 23 45 67 89», «01.84.17.61.18», «030/1234567», «090-1234-5678», «07700900123»
        «(11) 91234-5678», «8 (495) 123-45-67», «138 0013 8000», «98765 43210»
        Call me on «450 0840», «450 0841» or «450 0842».
        My number is «4155552671».
        Tel. no. «22 33 44 55», mobile «312 345»
        Phone-«415-555-2671» [TEL«4155552671»]
        {'phone': «4155552671.0», 'total': 4155552671.0}
        «416 60 039» office
        Mi teléfono es «612345678»
        我的电话是«13800138000»。
        «０９０－１２３４－５６７８» «٠٥٠ ١٢٣ ٤٥٦٧» «415\u2011555\u20112671» «03ー1234ー5678»
        At 10:30 «415-555-2671» rang, and «0412 345 678» 9am.
        It is «+ 44 7700 900123», _«415-555-2671»_, «415 - 555 - 2671» or «(415).555.2671»
        «415-5552671», «0 30 / 90 18 20», «0812-3456-7890», «098765 43210», «91 123 45 67»
        «4155552671» is my cell
        mobilePhone=«4155552671»
        phones: ["«4155552671»"]
        The phone number on my order is «415-555-2671».
        The number on my account is «07700 900123».
        Update: «020 7946 0958», and just in case «07700 900123»
        My number with area code is «020 7946 0958».
        Change my number from «4155552671» to «4155552672».
        Call me!! «4155552671»
        Call «020 7946 0958» 7 days a week.
        17,«415-555-2671»,30
        Call about my order on «655 437 108».
        Call after 5 on «4500840», or try «4155552671».
        call me at«312-555-0148» about order #«415-555-2671»""",
    "CREDIT_CARD": """
        «340000000000009» and «3400 000000 00009»
        «4111 1111 1111 1111» 12/27 123
        «4111111111111111»/12/27, «4111.1111.1111.1111», «4111 - 1111 - 1111 - 1111»
        «4111 1111 1111 1111» «5555 5555 5555 4444»
        In 2024 «4111 1111 1111 1111» expired.
        «4111 1111 11111111», «4111 111111111111»
        The card I used for the order was «4111111111111111».
        Card used for booking: «4111111111111111», my order number is «4111111111111111»
        My card is «4111 1111 1111 1112», I think.
        card=«4111111111111111.0»
        For my order use «4111111111111111».
        My card is «41 11 11 11 11 11 11 11», card«4111111111111111»
        卡号«４１１１１１１１１１１１１１１１»。""",
    "IBAN": """
        Pay «DE89 3704 0044 0532 0130 00» by Monday, or «de89370400440532013000».
        «BE68 5390 0754 7034» BIC GKCCBEBB, IBAN«NL91ABNA0417164300»
        IT is «DE 89 3704 0044 0532 0130 00» or «BE68  5390  0754  7034»
        accounts: [«DE89370400440532013000»] [«GB33BUKB20201555555555»](/pay)
        «GB82-WEST-1234-5698-7654-32» «MA64011519000001205000534921»""",
    "IP": """
        From «192.168.0.1»:8080, «10.0.0.0»/8, «8.8.8.8»-«8.8.8.9» and «1.1.1.1».
        http://«203.0.113.7»/x after the update from «203.0.113.7»
        «2001:db8::1», [«2001:0db8:85a3:0000:0000:8a2e:0370:7334»]:443, IP:«fe80::1%eth0»
        Blocked «198[.]51[.]100[.]23» and «203.0.113[.]7», not 127[.]0[.]0[.]1
        «::ffff:192.0.2.1» and «2001:db8::»/32 and «2001:db8::2»: down""",
    "US_SSN": """
        «460-89-9847», «078-05-1120» and «460 89 9847»
        My social security number is «460899847».
        The SSN on my account is «460899847».
        SSN: «912-70-1234» [SSN_«460899847»] ssn=«460899847.0»""",
}
CASES = [(kind, line.strip()) for kind, text in MARKED.items() for line in text.split("\n")[1:]]

INNOCENT = [
    "Order 4155552671, order no. 112-1234567-1234567, ORD-415-555-2671",
    "Where is my parcel, 4155552671? Invoice number: 0123456789",
    "1Z999AA10123456784, 9400 1118 9922 3197 4284 90, 9400111899223197428490, RR123456785US",
    "Tracking: 5018 0000 0009 or 0123 4567 8901 2345",
    "Call on 2024-01-15, call on 15.01.2024, call on 01/02/2024 10:30, call on 20240115",
    "01.02.2024 - 03.02.2024, 01-02-2024 12 people, 2024-01-15T10:30:00+01:00, 1700000000000",
    "Call from 09.00-17.00, call in 2019-2024",
    "The phone costs 1 299 000, $4155552671, a phone for 12 345 678 €, a phone at 12345.67",
    "1,234,567.89 and 1.234.567,89 and 655 437 108 and +1 234 567 and +12345678.90",
    "3.14159265358979 and 0.4111111111111111 and 51.5073509, -0.1277583 and +51.5073509",
    "Version 1.2.3.4, v10.0.0.1, upgrade to 2.4.1.0, numpy==1.2.3.4, Chrome/120.0.0.0",
    "1.2.3.4.5, 10.0.19045.3803, 256.1.1.1, 1.2.3.4-beta",
    "ISBN 978-0-306-40615-7, 0-306-40615-2, 02134-1234, IMEI 356938035643809, 356938035643809",
    "550e8400-e29b-41d4-a716-446655440000, 00:1A:2B:3C:4D:5E, 10:30:45, items[1::2], std::vector",
    "4111 1111 1111 1112, DE88 3704 0044 0532 0130 00, 000-12-3456, 666-12-3456",
    "logo@2x.png, react@18.2.0, @kim, kim@localhost, meet @ 5",
    "Thanks for calling. The town has 12 345 678 visitors (2019) 123-145",
    "I'm calling about 748923451298. The error message 80070005 came, 12 + 44 7700 900",
    "orderNumber=0123456789, file_0123456789, the number on my invoice is 0123456789",
    "ports: 5432 8000 9000 9200, git@git.example.com:shop/cart.git, 127.0.0.1 and ::1",
    "postgres://kim:a,b@db.example.com and 4155552671.0 and X@W.data",
    "4 8 15 16 23 42 and 1 2 3 4 5 6 7 8 9 10",
    "我的包裹什么时候到？订单号是0123456789。¿Dónde está mi paquete?",
]


def plain(marked):
    return re.sub("[«»]", "", marked)


def found(text, orbital=PII):
    return [(span.type, text[span.start : span.end]) for span in orbital.find(text)]


@pytest.mark.parametrize(("kind", "marked"), CASES)
def test_each_value_is_found_whole(kind, marked):
    assert found(plain(marked)) == [(kind, value) for value in re.findall("«(.*?)»", marked)]


@pytest.mark.parametrize("text", INNOCENT)
def test_other_numbers_stay_untouched(text):
    assert found(text) == []


@pytest.mark.parametrize("separator", ["", " ", "-", "\u00a0"])
@pytest.mark.parametrize(
    ("prefix", "groups"),
    [
        ("5018", (4, 4, 4)),
        ("4", (4, 3, 3, 3)),
        ("4", (4, 4, 5)),
        ("4", (4, 4, 4, 1)),
        ("36", (4, 6, 4)),
        ("37", (4, 6, 5)),
        ("1800", (4, 4, 4, 3)),
        ("2221", (4, 4, 4, 4)),
        ("6011", (4, 4, 4, 4)),
        ("62", (4, 4, 4, 4, 1)),
        ("6759", (4, 4, 4, 4, 2)),
        ("4", (4, 4, 4, 4, 3)),
        ("62", (6, 13)),
    ],
)
def test_cards_of_every_length_and_grouping_are_found(prefix, groups, separator):
    rng = random.Random(1)
    for _ in range(30):
        body = prefix + "".join(rng.choices(string.digits, k=sum(groups) - len(prefix) - 1))
        digits = iter(body + luhn.calc_check_digit(body))
        card = separator.join("".join(next(digits) for _ in range(size)) for size in groups)
        assert found(f"Use {card}, please.") == [("CREDIT_CARD", card)]


def test_ibans_of_every_registered_country_are_found_spaced_or_not():
    rng = random.Random(2)
    alphabets = {"n": string.digits, "a": string.ascii_uppercase, "c": "ABCXYZ0123456789"}
    countries = numdb.get("iban").prefixes
    assert len(countries) > 80
    for _, country, _, facts, _ in countries:
        parts = re.findall(r"(\d+)!(.)", facts["bban"])
        account = "".join(rng.choice(alphabets[c]) for size, c in parts for _ in range(int(size)))
        number = country + iban.calc_check_digits(f"{country}00{account}") + account
        for written in (number, iban.format(number), number.lower()):
            assert found(f"Pay {written} by noon.") == [("IBAN", written)]


def example_phones(form):
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for kind in (PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE):
            number = phonenumbers.example_number_for_type(region, kind)
            if number and len(str(number.national_number)) >= 7:
                yield phonenumbers.format_number(number, form)


@pytest.mark.parametrize(
    ("form", "sentence"),
    [
        (PhoneNumberFormat.E164, "It is {}."),
        (PhoneNumberFormat.INTERNATIONAL, "It is {}."),
        (PhoneNumberFormat.NATIONAL, "You can reach me at {} today."),
    ],
)
def test_phones_of_every_country_are_found(form, sentence):
    phones = list(example_phones(form))
    assert len(phones) > 400
    assert [p for p in phones if found(sentence.format(p)) != [("PHONE", p)]] == []
