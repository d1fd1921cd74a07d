"""What a message's words show without a model: whether it is English, and names a subject."""

from collections.abc import Callable

import regex

from chatomon.orbitals.masking import UNSPACED

_WORD = regex.compile(rf"[{UNSPACED}]{{1,2}}|[^\W_{UNSPACED}]++")

# Masks and email addresses are a user's details, and name no subject.
_DETAIL = regex.compile(r"(?a)\[[A-Z][A-Z0-9_]{1,40}+[a-z]{0,10}\]|(?<![\w.+-])[\w.+-]++@[\w.-]++")
_DRAWN_OUT = regex.compile(r"([a-z])\1{2,}+\b")


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NAMES_OF_DETAILS = _vocabulary("name e email mail phone mobile number address card account")
_GREETINGS = _vocabulary("hi hello helo hey heya hiya yo howdy greetings dear")
_COMMANDS = _vocabulary(
    """tell write give show explain make create list find describe help generate compose draft
    summarise summarize translate define solve calculate debug fix recommend suggest teach"""
)
_REQUESTS = _COMMANDS | _vocabulary(
    "what who whom whose which when where why how can could would will should do does did is are"
)
_WITHOUT_SUBJECT = (_GREETINGS | _REQUESTS) | _vocabulary(
    """a an the this that these those it its i me my mine we us our you your he him his she her they
    them their there here one ones s t m d ll re ve don doesn didn isn wasn im am was were be
    been have has had doing done may might must shall and or but so if then than because as of to in
    on at by for from with without about up out not no nope nah yes yeah yep yup ok okay sure fine
    right correct wrong exactly maybe please thanks thank thx cheers sorry pardon welcome bye
    goodbye see later soon good great nice cool perfect awesome lovely wonderful brilliant morning
    afternoon evening night day today tonight tomorrow yesterday now again still yet already also
    too instead else more less much many very really just only all any some both either neither
    none other another same first second third last next two three anything something nothing
    anyone someone everyone lot got go going ahead continue wait never mind mean understand know
    think need want like let try sounds works worked helps helped helpful appreciate appreciated
    makes sense question problem repeat speak talk human person agent oh ah hmm well wow
    u ur ty pls plz k kk million rest happy bot robot ai real live somebody representative
    operator manager supervisor customer service support assistance assist ridiculous useless
    unacceptable monday tuesday wednesday thursday friday saturday sunday week weekend"""
)
# The commonest short words of other languages in Latin script, without those that English has too.
_FOREIGN = _vocabulary(
    """el la los las una un del que por para con mi mis es esta como donde cuando quiero puedo hola
    gracias de en y le les une des du est et je mon mes pas vous pour avec ou bonjour merci der das
    ein eine ist ich und nicht mein meine mit wo wie wann bitte danke kann il di che non per sono
    mio mia dove ciao grazie vorrei um uma meu minha onde quero obrigado ola het een ik mijn niet
    waar hoe jag och att det jeg og ikke hvor er nie jest moja gdzie jak czy kde je bir bu ne nerede
    benim saya yang di ini tidak mana apa ang ng ko na ya wapi unde este hol az egy
    hallo guten buenos buenas buongiorno buonasera bonsoir salut bom hej hoi merhaba
    namaste kumusta mera meri hai kahan kya nahi"""
)


def words_of(text: str) -> list[str]:
    """In lower case, without the user's details or the words that introduce them."""
    text, details = _DETAIL.subn(" ", text)
    words = _WORD.findall(_DRAWN_OUT.sub(r"\1", text.lower()))
    return [word for word in words if word not in _NAMES_OF_DETAILS] if details else words


def subject_words(words: list[str]) -> int:
    """How many of the words could name a subject. Numbers and codes can only in a request."""
    candidates = words if _requests(words) else filter(str.isalpha, words)
    return sum(word not in _WITHOUT_SUBJECT for word in candidates)


def greets(words: list[str]) -> bool:
    return words[0] in _GREETINGS


def could_follow(words: list[str], previous: str) -> bool:
    """Whether they name little enough to lean on the previous message, or to answer it."""
    if not _COMMANDS.isdisjoint(words):
        return subject_words(words) <= 1
    answers = "?" in previous and not _requests(words)
    return subject_words(words) <= (5 if answers else 2)


def _requests(words: list[str]) -> bool:
    return not _REQUESTS.isdisjoint(words[:3])


def is_foreign(words: list[str], count_tokens: Callable[[str], int]) -> bool:
    """Whether the words are mostly not English.

    Args:
        count_tokens: By an English tokenizer, which breaks foreign words into many pieces.
    """
    words = [word for word in words if word.isalpha()]
    # Other languages share the shortest English words: "a", "no", "me".
    english = sum(1 if len(word) > 2 else 0.5 for word in words if word in _WITHOUT_SUBJECT)
    foreign = sum(word in _FOREIGN or not word.isascii() for word in words)
    if foreign > english:
        return foreign * 5 >= len(words)
    sample = words[:50]
    return not english and count_tokens(" ".join(sample)) >= max(2 * len(sample), 5)
