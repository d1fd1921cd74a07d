"""What the words before a number say it is."""

import re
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

# Words that can stand between a label and its number: "order number is #".
_LINKS = frozenset({
    "number", "numbers", "no", "nr", "num", "id", "ids", "#", "is", "was", "are", "s", "me", "us",
    "security", "número", "numero", "numéro", "nummer", "n", "nº", "es", "est", "ist", "lautet",
    "号", "号码", "番号", "是", "为", "は", "번호", "번호는",
})  # fmt: skip
# "My number" is a phone's, though "number" alone is not. So is "Home:", though not "home".
_IMPLIED_PHONE = re.compile(
    r"\b(?:my|our|your|his|her|their|new|home|work|office|mi|mon|meine|meu|mio|mijn) "
    r"(?:number|n[uú]m[eé]ro|nummer)\b|\b(?:office|desk|home|work|direct|main|[tmpf]) ?:"
)
_COMPOUNDED = re.compile(
    "|".join(sorted((w for w in (*_TOPICS, *_LINKS) if w >= "\u0e00"), key=lambda w: (-len(w), w)))
)

# The search for cues stops at a digit or a mask. It steps over phones in the same list.
_GAP = regex.compile(
    r"(?r)(?P<gap>[^0-9\[\]]{0,64}+)(?:\[PHONE\w{0,40}\](?:,|,? or|,? and| /) ){0,2}"
)
_LAST_SENTENCE_END = re.compile(r".*(?<!tel)(?<!ph)(?<!mob)[.!]\s+(?=[a-z])", re.DOTALL)
_WORD = regex.compile(r"[\p{L}\p{M}]+|[#,;?]|(?<=\p{L}{4})[.!]")
_MOST_WORDS = 7

REACH = 224
"""No character further back than this bears on a number."""


class Cues(NamedTuple):
    label: Topic | None
    """What the number is called outright, as by "order no." or "phone:"."""
    near: frozenset[Topic]
    """What the last few words of the sentence speak of."""


def cues_before(text: str, position: int) -> Cues:
    found = _GAP.match(text, 0, position)
    assert found
    gap = found["gap"].lower()
    if sentence_end := _LAST_SENTENCE_END.match(gap):
        gap = gap[sentence_end.end() :]
    gap = _IMPLIED_PHONE.sub("phone ", gap)
    if not gap.isascii():
        gap = _COMPOUNDED.sub(r" \g<0> ", gap)
    words = _WORD.findall(gap)[-_MOST_WORDS:]
    topics = {word: _TOPICS.get(word) or _TOPICS.get(word.removesuffix("s")) for word in words}
    label = next((topics[word] for word in reversed(words) if word not in _LINKS), None)
    if label is None and words and {"id", "#"}.intersection(words[-2:]):
        label = "other"
    return Cues(label, frozenset(filter(None, topics.values())))
