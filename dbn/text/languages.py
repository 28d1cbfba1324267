"""The languages that have a stemmer, and how a bag shows its own: by its commonest small words."""

from bisect import bisect
from functools import cache
from typing import NamedTuple

import numpy as np

from dbn.kernels.compiled import Array, kernel
from dbn.kernels.table import get, new_table, put
from dbn.text.bags import Bags, Terms


class Language(NamedTuple):
    script: str
    markers: str = ""
    endings: str = ""  # that the stemmer knows only with their accents, which an asker may leave out


# The first of each script is its default.
LANGUAGES = {
    "english": Language("latin", "the and of to is that with for this are be not it from have which you what how"),
    "german": Language("latin", "der die das und ist nicht mit von für ein eine den wird auf sich zu ich im oder"),
    "french": Language(
        "latin",
        "le la les des et est une pour dans qui pas du sur avec sont ce au je ou",
        "é ée és ées ère ères èrent ât",
    ),
    "spanish": Language(
        "latin", "el la los las que del por para una con es se como más está pero su al muy", "ó ía ías ían ión á án é"
    ),
    "italian": Language(
        "latin", "il di che della per non una con sono è gli nel più anche questo dei alla si", "à ò ì"
    ),
    "portuguese": Language(
        "latin",
        "não uma para com que os dos em são é ao mais foi pelo você das na um",
        "ção ções ão ável ível ência ências ância á ário ária ários árias",
    ),
    "dutch": Language("latin", "het een van niet voor met zijn dat op wordt aan ook naar deze ik bij te worden"),
    "swedish": Language("latin", "och att är för inte på som med av det ett till har den jag från om"),
    "danish": Language("latin", "og er ikke på som med af det til har den jeg fra hvis blev nogle efter"),
    "norwegian": Language("latin", "og er ikke på som med av det til har den jeg fra å ble noen etter"),
    "finnish": Language("latin", "ja ei että oli ovat kun mutta tai myös joka sen tämä jos kuin ole voi hän", "ä än"),
    "estonian": Language("latin", "ja ei oli kui aga või ka mis see ning oma kes seda siis veel"),
    "hungarian": Language(
        "latin",
        "az és hogy nem egy van meg vagy csak már volt ez azt mint még kell",
        "ból ből ról ről tól től nál nél ért ját jét át ét ák ék ában ében ának ének ával ével ök öt höz",
    ),
    "polish": Language(
        "latin",
        "się nie jest że na do dla przez oraz są jak od lub być może czy który",
        "ą ę ów ć ł ła ło ły ący ąca ące",
    ),
    "czech": Language(
        "latin",
        "se je že na pro jako jsou nebo při který být není také ve ze až",
        "á é í ý ě ů ých ým ými ého ému ům ách ám ích ím",
    ),
    "serbian": Language("latin", "je se da za su od koji kao ili što nije biti će sa iz ali koja"),
    "romanian": Language(
        "latin", "și şi în este cu pentru să nu din pe sunt sau mai fost care dacă unui", "ă ări ării"
    ),
    "turkish": Language(
        "latin",
        "bir ve bu için ile olarak çok daha olan gibi veya değil ama kadar sonra",
        "ı ın ını ının ında ından ü ün ünü",
    ),
    "catalan": Language("latin", "els amb per que del una és més són això però aquest als les dels també", "ió à"),
    "indonesian": Language("latin", "yang dan untuk dengan tidak ini dari dalam itu akan pada adalah atau ke juga"),
    "lithuanian": Language(
        "latin", "ir yra kad į su iš buvo bet kaip apie arba tai nuo jei taip", "ą ę ė ų į ės ėje ių"
    ),
    "basque": Language("latin", "eta ez bat dira ere izan zen baina edo dute bere hau dago egin"),
    "irish": Language("latin", "agus ar ag tá bhí leis sé atá nó níl chun seo ach sí"),
    "russian": Language("cyrillic"),
    "greek": Language("greek"),
    "armenian": Language("armenian"),
    "arabic": Language("arabic", "في من على إلى أن عن هذا التي الذي مع هذه كان لا"),
    "persian": Language("arabic", "از به که را این است با برای در آن یک می شده"),
    "hindi": Language("devanagari", "है के में की और से का हैं यह नहीं लिए"),
    "nepali": Language("devanagari", "छ र पनि छन् गर्न भएको लागि यो थियो तथा गरेको"),
    "hebrew": Language("hebrew"),
    "tamil": Language("tamil"),
}
NAMES = list(LANGUAGES)
UNKNOWN = len(NAMES)

_SCRIPTS = {
    **{0: "latin", 0x2B0: "", 0x370: "greek", 0x400: "cyrillic", 0x530: "armenian", 0x590: "hebrew"},
    **{0x600: "arabic", 0x700: "", 0x900: "devanagari", 0x980: "", 0xB80: "tamil", 0xC00: ""},
}
_STARTS = list(_SCRIPTS)

_SURE_MARKERS = 5
_LEAST_UNSURE_SHARE = 0.1
_LEAST_GUESSED_SHARE, _SMALL_COLLECTION = 0.005, 5000


def script_of(word: str) -> str:
    """Of a word without accents, by its last character. Empty where there is no stemmer."""
    return _SCRIPTS[_STARTS[bisect(_STARTS, ord(word[-1])) - 1]] if word else "latin"


def detect(terms: Terms) -> Array:
    """Each bag's language, as a position in `NAMES`, or `UNKNOWN`.

    A name such as Los Angeles is no Spanish: a language needs one bag that is surely in it, or a fair share of all.
    """
    best, hits = _count_markers(terms.indptr, terms.exact, *_markers())
    documents, sure = (np.bincount(each, minlength=UNKNOWN + 1) for each in (best, best[hits >= _SURE_MARKERS]))
    return np.where(((sure > 0) | (documents >= _LEAST_UNSURE_SHARE * len(best)))[best], best, UNKNOWN)


def commonest_first(detected: Array) -> tuple[list[str], list[str]]:
    """The languages, and those that are worth trying on every unknown word: in a large collection, not the rarest."""
    documents = np.bincount(detected, minlength=UNKNOWN + 1)[:UNKNOWN]
    found = np.argsort(-documents, kind="stable")[: np.count_nonzero(documents)].tolist()
    least = _LEAST_GUESSED_SHARE * (len(detected) - _SMALL_COLLECTION)
    return [NAMES[each] for each in found], [NAMES[each] for each in found if documents[each] >= least]


@cache
def _markers() -> tuple[Array, Array]:
    """The markers' exact hashes, each once, and a row for each that says which languages have it."""
    own = [set(language.markers.split()) for language in LANGUAGES.values()]
    words = sorted(set().union(*own))
    bag = Bags.from_words(words, np.ones(len(words)), np.zeros(len(words), np.bool_), np.array([0, len(words)]))
    return bag.terms.exact, np.array([[word in markers for markers in own] for word in words])


@kernel
def _count_markers(indptr: Array, hashes: Array, markers: Array, owners: Array) -> tuple[Array, Array]:
    """The language with the most markers in each row, the first among equals, and how many they are."""
    table, counts = new_table(8 * len(markers)), np.empty(owners.shape[1], np.int64)
    for marker in range(len(markers)):
        put(table, markers[marker], marker)
    best, hits = np.empty(len(indptr) - 1, np.int64), np.empty(len(indptr) - 1, np.int64)
    for row in range(len(best)):
        counts[:] = 0
        for at in range(indptr[row], indptr[row + 1]):
            marker = get(table, hashes[at])
            for language in range(len(counts) if marker >= 0 else 0):
                counts[language] += owners[marker, language]
        best[row], hits[row] = len(counts), 0
        for language in range(len(counts)):
            if counts[language] > hits[row]:
                best[row], hits[row] = language, counts[language]
    return best, hits
