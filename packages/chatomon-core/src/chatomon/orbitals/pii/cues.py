"""What the words before a number say it is."""

import re
from collections.abc import Set
from typing import Literal, NamedTuple

import regex

Topic = Literal["phone", "card", "ssn", "ip", "reference", "version", "other"]

_VOCABULARY: dict[Topic, str] = {
    "phone": """
        phone phoned telephone tel ph mobile mob cell cellphone fax landline hotline helpline
        call called calling caller callback dial dialed dialled ring text texted texting sms
        message voicemail whatsapp viber contact contacted reach reached reachable answering
        teléfono telefono tfno tlf móvil movil celular llama llamar llámame llamame llame
        téléphone tél portable appelez appeler appelle joignable telefon telefonnummer rufnummer
        handy handynummer mobil anrufen ruf rufen erreichbar telefone telemóvel ligue ligar
        cellulare chiamami chiamare telefoon telefoonnummer mobiel bel puhelin telefonu zadzwoń
        телефон телефона телефону тел звоните позвоните هاتف هاتفي الهاتف جوال جوالي تلفن טלפון
        फोन फ़ोन मोबाइल 电话 電話 手机 手機 携帯 致电 拨打 传真 連絡先 전화 휴대폰 연락처 โทร""",
    "card": """
        card cc credit debit visa mastercard amex maestro pan tarjeta carte karte kreditkarte
        kartennummer cartão carta карта карты 卡号 信用卡 银行卡 カード 카드""",
    "ssn": "ssn social ss itin",
    "ip": "ip ipv address host server gateway dns",
    "reference": """
        order tracking invoice reference ref sku isbn ean upc gtin barcode imei serial ticket
        shipment parcel package booking reservation confirmation part item model transaction case
        receipt awb waybill rma po fedex ups usps dhl pedido factura seguimiento commande facture
        suivi bestellung bestellnummer rechnung rechnungsnummer sendungsnummer ordine заказ заказа
        订单 单号 注文 주문""",
    "version": """
        version ver v build release firmware revision rev patch upgrade upgraded update updated
        driver sdk app section chapter clause versión versão versione версия 版本 バージョン""",
    "other": """
        account acct code pin zip postcode price cost total amount balance sum license licence
        passport policy member membership routing timestamp""",
}
_TOPICS = {word: topic for topic, words in _VOCABULARY.items() for word in words.split()}
_TOPICS |= {f"{word}s": topic for word, topic in _TOPICS.items() if word.isascii()}

# Words that can stand between a label and its number: "order number is #".
_LINKS = frozenset({
    "number", "numbers", "no", "nr", "num", "id", "ids", "#", ":", "is", "was", "are", "s", "me",
    "us", "security", "número", "numero", "numéro", "nummer", "n", "nº", "es", "est", "ist",
    "lautet", "号", "号码", "番号", "是", "为", "は", "번호", "번호는",
})  # fmt: skip
# Two words that say something else than the second alone: "my number", "home:", "in case".
_PHONE_PAIRS = {
    "number": "my our your his her their new home work office best",
    ":": "office desk home work direct main t m p f",
    "no": "my",
    "#": "my",
    "número": "mi meu",
    "numéro": "mon",
    "numero": "mi mio",
    "nummer": "meine mijn",
    "code": "area country",
}
_PAIRS: dict[str, dict[str, Topic | None]] = {
    **{second: dict.fromkeys(firsts.split(), "phone") for second, firsts in _PHONE_PAIRS.items()},
    "case": {"in": None},
    "message": {"error": "other"},
}
_COMPOUNDED = re.compile(
    "|".join(sorted((w for w in (*_TOPICS, *_LINKS) if w >= "\u0e00"), key=lambda w: (-len(w), w)))
)

# The search for cues stops at a digit or a mask. It steps over phones in the same list.
_GAP_CHARS = 64
_BACKWARDS_GAP = re.compile(r"[^0-9\]]*")
_LISTED_PHONES = regex.compile(r"(?r)(?:\[PHONE\w{0,40}\](?:,|,? or|,? and| /| to) ){1,2}")
_TOKEN = re.compile(r"[^\0-`{-¿‐-‟、。]+|[#,;?:.。]|!(?!!)")
_CAMEL_CASE = re.compile(r"[A-Z](?<=[a-z]{2}.)(?<!WhatsA)(?<!FedE)")
_MOST_TOKENS = 8
# In "the phone number on my order is", the number is the phone's.
_OWNED = re.compile(
    r"\b(?:(?P<phone>(?:phone|mobile|cell|contact)(?: number)?|number(?= on \w+ account))"
    r"|(?P<card>card(?: number)?)|(?P<ssn>ssn|security number))"
    r" (?:\w+ ){0,2}(?:on|for|with|to|in) (?:my|the|this|that|your|our) \w+(?: is| was|:)\W*\Z"
)


class Cues(NamedTuple):
    label: Topic | None
    """What the number is called outright, as by "order no." or "phone:"."""
    near: Set[Topic]
    """What the last few words of the sentence speak of."""


def cues_before(text: str, position: int) -> Cues:
    words = _words_before(text, position)
    tokens = _TOKEN.findall(words)[: -_MOST_TOKENS - 1 : -1]
    label: Topic | None = None
    near: set[Topic] = set()
    adjacent, any_word = True, False
    for index, token in enumerate(tokens):
        if token in ".!。":
            if adjacent and token == "." and len("".join(tokens[index + 1 : index + 2])) <= 3:
                continue  # An abbreviation: "tel. no."
            if any_word:
                break
        topic = _TOPICS.get(token)
        if token in _PAIRS and index + 1 < len(tokens):
            topic = _PAIRS[token].get(tokens[index + 1], topic)
        if topic:
            near.add(topic)
        if adjacent and (topic or token not in _LINKS):
            adjacent, label = False, topic or label
        elif adjacent and token in ("id", "#"):
            label = "other"
        any_word = True
    if label in ("reference", "other") and (owned := _OWNED.search(words)):
        label = _TOPICS[str(owned.lastgroup)]
        near.add(label)
    elif tokens and tokens[0] in ("about", "regarding"):  # What a call is about is no phone.
        near.discard("phone")
    return Cues(label, near)


def _words_before(text: str, position: int) -> str:
    """The last few words, in lower case and set apart."""
    gap = _gap(text, position)
    if len(gap) <= 6 and (listed := _LISTED_PHONES.match(text, 0, position)):
        gap = _gap(text, listed.start())
    if not gap.isascii():
        gap = _COMPOUNDED.sub(r" \g<0> ", gap)
    return _CAMEL_CASE.sub(lambda capital: f" {capital[0]}", gap).lower()


def _gap(text: str, position: int) -> str:
    backwards = _BACKWARDS_GAP.match(text[max(0, position - _GAP_CHARS) : position][::-1])
    assert backwards
    return text[position - backwards.end() : position]
