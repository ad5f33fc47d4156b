"""Which labels name a signalling protein. The lists are model-labelled."""

import re
import unicodedata
from collections.abc import Mapping

from cytotopics.cells.panel.labels import GREEK, read_label

_PROTEINS = r"""
(?:rp)?s6(?:rp|k\d?)? p70s6k\d? erk(?:1|2|12|5)? mek(?:1|2|12)? p38(?:mapk)? p4442 mapk jnk\d? sapk
mapkapk?2 mk2 (?:p90)?rsk\d? stat[1-6][ab]? jak[1-3] tyk2 akt\d? pkb pdk1 pi3k m?tor 4ebp1 gsk3[ab]?
ampka? foxo[13]a? nfkb(?:p65)? p65 rela ikk[abg]* irak[14] tbk1 irf[37] creb atf[12] cjun nfat\w?
smad\d* bcatenin zap70(?:syk)? syk lck lyn fyn src sfk btk(?:itk)? itk lat slp(?:76|65) blnk
plc[gy][12]? pkc[a-z]? shp[12] ship1? c?cbl crkl vav1? fak pyk2 hsp27 eif2a eif4e
"""
# Only their phosphorylated form is a signal.
_SUBSTRATES = r"rb h3 hh3 histoneh3 h2ax p53 atm chk[12] cdk\d cd3z(?:eta)? cd247 cd79a tyr y sting"
_PROTEIN, _SUBSTRATE = ("|".join(names.split()) for names in (_PROTEINS, _SUBSTRATES))
_RESIDUE = r"(?:[sty]|ser|thr|tyr)\d{1,4}"

_SIGNAL = re.compile(
    rf"(?:p|ph|phos|phospho)(?:{_PROTEIN}|{_SUBSTRATE})|phospho(?!lip|di|inos)\w*|4g10"
    rf"|(?:{_PROTEIN}|{_SUBSTRATE})p(?:{_RESIDUE})?|p(?:y|ser|thr|tyr)\d+"
    r"|(?!pt19\d)p[st]\d{2,4}"  # Pt195 is a metal
    r"|(?:total|t)?(?:ikb|ikappab)(?:a|alpha)?(?:tot|total)?|(?:g|y|gamma)h2ax"
    r"|cleaved\w*|(?:c|cl|a|act|active)(?:casp(?:ase)?\d*|parp1?)"
)
_BARE = re.compile(rf"(?:total|t)?(?:{_PROTEIN})(?:{_RESIDUE})?|casp(?:ase)?\d*|parp1?")
_SMALL_P = re.compile(r"(?<![A-Za-z0-9])p-?(?!MHC|HLA|DC|IgR|CK|Ab)[A-Z][A-Za-z]*[A-Z0-9]")
_LONGEST_NAME = 4  # words


def signalling(labels: Mapping[str, str]) -> list[str]:
    """The keys of the `labels` that name one.

    A bare name such as `S6`, or an unknown `pXYZ`, counts only beside another that does.
    """
    sure = {key for key, label in labels.items() if _names(_SIGNAL, label)}
    likely = {
        key
        for key, label in labels.items()
        if not read_label(label).antigens and (_names(_BARE, label) or _SMALL_P.search(label))
    }
    found = sure | likely if len(sure | likely) > 1 else sure
    return [key for key in labels if key in found]


def _names(pattern: re.Pattern[str], label: str) -> bool:
    """Whether a word matches, or a few in a row: `p-ERK 1/2` is `perk12`."""
    text = unicodedata.normalize("NFKC", label).casefold().translate(GREEK)
    words = re.findall(r"[^\W_]+", text)
    runs = (words[at : at + n + 1] for at in range(len(words)) for n in range(_LONGEST_NAME))
    return any(pattern.fullmatch("".join(run)) for run in runs)
