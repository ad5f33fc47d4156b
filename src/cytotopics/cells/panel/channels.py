"""What a channel is for, and which channel a name refers to."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from cytotopics.cells.panel.labels import MASS, METAL, read_label
from cytotopics.errors import InputError, listing, suggestion

Role = Literal["marker", "scatter", "time", "viability", "technical", "unstained"]


def _words(pattern: str) -> re.Pattern[str]:
    """Match whole words, taking an underscore for a space."""
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


_ISOTOPE = rf"(?:(?:{METAL})-?{MASS}|{MASS}-?(?:{METAL}))"
# Y and W alone also name detectors (Y780, W140), so a bare isotope needs a two-letter symbol.
_ISOTOPE_CHANNEL = re.compile(
    rf"{_ISOTOPE}[)_. ]?D[id](?![a-z])|\(\d+:\d+\)D[id]"
    rf"|(?<![A-Za-z0-9])(?![YWI]-?\d){_ISOTOPE}(?![A-Za-z0-9])(?!-[AHW]$)"
)
_ISOTOPE_TAG = re.compile(rf"(?<![A-Za-z0-9])\(?{_ISOTOPE}(?:\)?D[id]|\)|(?![A-Za-z0-9]))")
_COMPENSATED = re.compile(r"(?:FJ)?Comp[-_ ](.+)|<(.+)>", re.IGNORECASE)
_PULSE = re.compile(r"(.+?)[-_. ](A|H|W|Area|Height|Width)", re.IGNORECASE)

_TIME = _words(r"time|timestamp|time ?[lm]sw|hdr-t")
_SCATTER = _words(
    r"(?:\d*|[vbry]|uv)(?:fsc|ssc)\d*[ahw]?|(?:forward|side)[ _]scatter|light ?loss"
    r"|^(?:fs|ss)\d*(?=$|[-_. ](?:[ahw]|lin|log|int|peak|tof|area|height|width)\b)"
)
_VIABILITY = _words(
    r"vi[ao]b\w*|via|via(?:dye|krome)\w*|vitality|live|dead|live\W?dead\w*|deadcells?|dcm"
    r"|l[/\\_ .&+-]?d(?:aqua|n?ir|blue|violet|yellow|red|green|uv)?|zombie\w*|ghost\w*|vivid|aqua"
    r"|7[ _.-]?aad|dapi|pi(?![ -]?(?:3k|9|16)\b)|fv[sd](?:\d\w*|ef?\d+)?|fixable|propidium|amine"
    r"|cis-?platin\w*|cis-?pt|mdota|sytox\w*|draq-?7|[ty]o-?pro-?[13]?|helix[ _]?np|ethidium"
    r"|ethd-?\d?|hoechst(?![ _-]?33342)\d*|phantom[ _]dye"
    r"|^(?:near[ _-]?ir|nir|e(?:f|fluor)?[ _-]?(?:780|455 ?uv))(?:-[ah])?$"
)
_LIVE_STAIN = _words(r"calcein\w*")  # the other way round from a viability dye
_INSTRUMENT = re.compile(
    r"(?:event|cell)[ _.-]?length|(?:pulse[ _-]?)?width|center|offset|residual|amplitude|doublet"
    r"|hdr-\w+|af(?:[ _-]?\d)?(?:-[ahw])?|autofluor.*|(?:tray|well|plate)[ _]?[xy]?",
    re.IGNORECASE,
)
_EXPORTED = re.compile(
    r"(?:topic|cell_type|gate_\d+|cluster)(?:_new)*"
)  # whatever their labels say
_ADDED = re.compile(
    r"(?:event|cell|sample|original|orig|file|(?:meta)?cluster|batch|sort|index|population|gate"
    r"|patient|donor|subject|condition|group|timepoint)"
    r"[ _.-]?(?:id|index|count|number|num|no|#|name)?s?|eventnumber\w+"
    r"|(?:.*[ _.])?id|label|row|[xy]|unnamed: \d+|\.\.\.\d+|\(column \d+\)|bead[ _]?dist"
    r"|(?:bc_)?separation_dist|mahalanobis_dist|(?:.*[ _.-])?(?:(?:opt|fit|bh|t|vi|h)?[-_]?sne|umap"
    r"|phate|trimap|pacmap|embedsom|isomap|pca|diffmap|pseudotime|wanderlust)(?:[\dxy]|[ _.-].*)?"
    r"|dc[ _.]?[1-4]|pc(?![57]$)[ _.]?\d+|(?:flowsom|phenograph|leiden|louvain|flowai|peacoqc).*",
    re.IGNORECASE,
)
_BARCODE = _words(  # BC96 is a clone, and BC may be a supplier
    r"bc(?!96)[ _-]?\d+|^bc|(?<=cd45[ _-])bc|barcod\w*|mcb\d*|fcb\d*|hashtag\d*"
)
_MASS_TECHNICAL = _words(
    r"(?:eq\d?[ _]?)?beads?\d*|eq\d?|dna[ _-]?\d*|intercalator|iridium|rhodium|bckg\d*"
    r"|background|environ\w*|xenon|argon|barium|cesium|iodine"
)
_MASS_TECHNICAL_NAME = re.compile(r"Ir-?19[13]|19[13]-?Ir|BCKG|^(?:DNA[ _-]?\d|Beads?\d*)$")
# Without a label, these are barcodes, beads, cisplatin and contaminants.
_NO_ANTIBODY = re.compile(r"Pd|Ce|Rh|Xe|Cs|Ba|Pb|Ar|Sn|I-?127|127-?I|Pt-?195|195-?Pt")
_ANTIGEN_NAME = re.compile(r"(?:CD|CCR|CXCR)\d|HLA", re.IGNORECASE)
_EMPTY = re.compile(
    r"|-+|(?:empty|blank)[\W_]*\d*|unstained|unused|not[ _]used|none|n/?a|nan|open", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def is_isotope(channel: str) -> bool:
    """Whether a channel is named after a metal isotope, as mass cytometers name them."""
    return bool(_ISOTOPE_CHANNEL.search(channel))


@lru_cache(maxsize=4096)
def is_compensated(channel: str) -> bool:
    """Whether the name marks compensated values, as FlowJo's `Comp-PE-A` and `<PE-A>` do."""
    return bool(_COMPENSATED.fullmatch(channel))


def detector(channel: str) -> str:
    """The channel's name without the mark of compensation."""
    marked = _COMPENSATED.fullmatch(channel)
    return (marked[1] or marked[2]) if marked else channel


@lru_cache(maxsize=4096)
def channel_key(channel: str) -> str:
    """What the spellings of one channel share. FlowJo writes `_` for `/`, and R writes `.`."""
    return re.sub(r"[\s/_.-]+", "_", detector(channel.strip())).casefold()


def split_pulse(channel: str) -> tuple[str, str]:
    """Split `PE-H` into `PE` and `H`. The second part is A, H, W or empty."""
    parts = _PULSE.fullmatch(channel)
    return (parts[1], parts[2][0].upper()) if parts else (channel, "")


@lru_cache(maxsize=4096)
def antigen(channel: str, marker: str) -> str:
    """The marker without its metal tag; empty if the label only repeats the channel or a blank."""
    if is_swapped(channel, marker):
        return "" if _EMPTY.fullmatch(channel) else detector(channel)
    name = marker.strip()
    if is_isotope(channel):
        mass = re.findall(r"\d+", channel)
        # In `Cd106_Cd45` only the tag that carries the channel's mass is a metal.
        name = _ISOTOPE_TAG.sub(lambda tag: "" if _mass_of(tag[0]) in mass else tag[0], name)
        name = name.strip(" _-")
        name = "" if name in mass or (name in channel and re.fullmatch(METAL, name)) else name
    return "" if _EMPTY.fullmatch(name) or channel_key(name) == channel_key(channel) else name


def is_swapped(channel: str, marker: str) -> bool:
    """Whether the channel's name is the marker, and its label the dye or metal."""
    name = read_label(detector(channel))
    if not read_label(marker).is_hardware or name.names_a_dye or split_pulse(channel)[1] == "W":
        return False
    as_channel = (split_pulse(marker)[1] and not split_pulse(channel)[1]) or is_isotope(marker)
    is_named = name.rest and not re.fullmatch(r"(?:P|(?i:param\D*|channel\W?))\d+", channel)
    return bool(name.antigens or _VIABILITY.search(channel) or (is_named and as_channel))


@lru_cache(maxsize=4096)
def antigens(channel: str, marker: str) -> tuple[str, ...]:
    """The standard names of what the label names, or the channel's name if it has no label."""
    return () if says_empty(marker) else read_label(antigen(channel, marker) or channel).antigens


@lru_cache(maxsize=4096)
def stain_key(label: str) -> str:
    """What all labels for one stain share, whatever their dye, clone, synonym or order."""
    return read_label(label).stain or bare(label)


def bare(name: str) -> str:
    """What two spellings of a marker have in common: `PD-1` and `pd1` are the same."""
    return re.sub(r"[\W_]", "", name).casefold()


def says_empty(marker: str) -> bool:
    """Whether the label says in so many words that nothing was stained."""
    return bool(marker and _EMPTY.fullmatch(marker))


def _mass_of(isotope: str) -> str:
    return re.sub(r"\D", "", isotope)


def role(channel: str, marker: str) -> Role:
    return judge_name(channel, marker)[0]


@lru_cache(maxsize=4096)
def judge_name(channel: str, marker: str) -> tuple[Role, str]:
    """What a channel is for and why, judged from its name ($PnN) and label ($PnS) alone.

    A detector without a label is "unstained". In a panel with no labels at all, `describe`
    takes such channels for markers.
    """
    name, label = detector(channel), antigen(channel, marker)
    if _EXPORTED.fullmatch(name):
        return "technical", "named as an ID, or as another tool's result"
    if _TIME.search(name):
        return "time", "named as time"
    if _SCATTER.search(name) or _SCATTER.match(label):
        return "scatter", "named as light scatter"
    if _INSTRUMENT.fullmatch(name):
        return "technical", "describes the pulse or the instrument"
    names = [name] if split_pulse(name)[1] or is_isotope(name) else [name, label]
    if any(map(_ADDED.fullmatch, names)) and not read_label(label).antigens:
        return "technical", "named as an ID, or as another tool's result"
    if says_empty(marker):
        return "unstained", "labelled as empty"
    if is_isotope(name) and not label:
        label = antigen(name, name)  # as in the column `141Pr_CD3` of a table
    known = read_label(label or name).antigens
    if _LIVE_STAIN.search(label or name):
        return "viability", "a viability dye that stains live cells"
    if _VIABILITY.search(label or name):
        return "viability", "a viability dye" + (", in a dump channel" if known else "")
    if _BARCODE.search(label or name):
        return "technical", "a barcode"
    if _MASS_TECHNICAL_NAME.search(name):
        return "technical", "DNA, beads or background"
    if is_isotope(name) and not known:
        if _MASS_TECHNICAL.search(label):
            return "technical", "DNA, beads or background"
        if not label and _NO_ANTIBODY.search(name):
            return "technical", "an unlabelled mass of barcodes, beads or contaminants"
    if known:
        return "marker", f"recognised as {' + '.join(known)}"
    if label:
        return "marker", "labelled, though with no antigen that is known"
    if _ANTIGEN_NAME.match(name) and not read_label(name).is_hardware:
        return "marker", "named like an antigen"
    return "unstained", "no antigen in its name or label"


def is_signal(channel: str, marker: str) -> bool:
    """Whether the channel measures how much of a dye or metal a cell carries."""
    stained = role(channel, marker) in ("marker", "viability", "unstained")
    return (stained and split_pulse(channel)[1] != "W") or is_isotope(channel)


def find_time(channels: Sequence[str]) -> str | None:
    """The channel called Time, or else the only one with that word in its name."""
    timed = [channel for channel in channels if role(channel, "") == "time"]
    timed = [channel for channel in timed if channel.casefold() == "time"] or timed
    return timed[0] if len(timed) == 1 else None


class AlsoKnownAs(tuple[str, ...]):
    """A file's channels, where the cohort knows some by other names. `own` leads back."""

    own: Mapping[str, str]


def locate_channels(names: Sequence[str], channels: Sequence[str]) -> list[int]:
    """The position among `channels` of each name, as spelled or else in an equivalent spelling.

    Where a file has a channel both compensated and not, the compensated one is meant.
    """
    own = channels.own if isinstance(channels, AlsoKnownAs) else {}
    return list(_located(tuple(names), tuple(channels), tuple(own.items())))


@lru_cache(maxsize=1024)  # every read of a sample asks, and a cohort's files have few layouts
def _located(
    names: tuple[str, ...], channels: tuple[str, ...], renamed: tuple[tuple[str, str], ...]
) -> list[int]:
    alike: dict[str, list[int]] = {}
    for position, channel in enumerate(channels):
        alike.setdefault(channel_key(channel), []).append(position)
    found, own = [], dict(renamed)
    for name in names:
        places = alike.get(channel_key(own.get(name, name)), [])
        places = [place for place in places if is_compensated(channels[place])] or places
        found.append([place for place in places if channels[place] == name] or places)
    missing = [name for name, places in zip(names, found, strict=True) if len(places) != 1]
    if missing:
        raise InputError(
            f"there is no channel {listing(missing)}. {suggestion(missing[0], channels)}"
        )
    return [places[0] for places in found]


def find_channel(name: str, channels: Sequence[str], markers: Sequence[str]) -> str:
    """The channel that a user means by a channel or marker name.

    As in openCyto, case is ignored, and the first rule that matches decides: the whole channel
    name, the whole marker, a word of either, then the start of a word. Unlike there, `CD4` never
    finds CD45, nor `CD45` CD45RA, nor `ICOS` ICOSL. Last, a word for viability, such as `L/D`,
    finds the viability channel, and a synonym its antigen. No match, or several, is refused.
    """
    pairs = list(zip(channels, markers, strict=True))
    for rule in _rules(name.strip()):
        found = [pair for pair in pairs if rule(*pair)]
        # `CD8` is CD8a rather than CD8b, and a marker of its own rather than a dump channel.
        named = read_label(name).antigens
        found = [pair for pair in found if named and antigens(*pair) == named] or found
        areas = [pair for pair in found if split_pulse(pair[0])[1] == "A"]
        one_detector = len({channel_key(split_pulse(channel)[0]) for channel, _ in found}) == 1
        if len(found) == 1:
            return found[0][0]
        if len(areas) == 1 and one_detector and areas[0][1]:
            return areas[0][0]  # a marker recorded as area and as height or width
        if found:
            options = listing(
                f"{channel} ({marker})" if marker else channel for channel, marker in found
            )
            raise InputError(f"'{name}' could be any of {options}. Give the channel's full name.")
    known = [text for pair in pairs for text in pair if text]
    raise InputError(f"no channel or marker is called '{name}'. {suggestion(name, known)}")


def _rules(name: str) -> list[Callable[[str, str], object]]:
    if not bare(name):
        return []
    key = channel_key(name)
    spelled = r"[\s/_.-]*".join(map(re.escape, key.split("_")))
    is_viability = bool(_VIABILITY.fullmatch(name))
    named = () if read_label(name).rest else read_label(name).antigens
    word = _words(spelled)
    part = re.compile(
        rf"(?<![a-z0-9]){spelled}(?:(?<![0-9])(?![0-9]|[lr]\b)|[ab]\b)", re.IGNORECASE
    )
    return [
        lambda channel, marker: channel == name,
        lambda channel, marker: channel_key(channel) == key,
        lambda channel, marker: marker.casefold() == name.casefold(),
        lambda channel, marker: bare(antigen(channel, marker)) == bare(name),
        lambda channel, marker: word.search(marker) or word.search(channel),
        lambda channel, marker: part.search(marker) or part.search(channel),
        lambda channel, marker: is_viability and role(channel, marker) == "viability",
        lambda channel, marker: stain_key(antigen(channel, marker) or channel) == stain_key(name),
        lambda channel, marker: named and antigens(channel, marker) == named,
    ]
