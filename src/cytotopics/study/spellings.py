"""When two spellings name one thing, and what a header probably means."""

import re
from collections import Counter
from collections.abc import Iterable

from cytotopics.tables.values import MISSING, flag, fold, number_readings

# Headers without case, spaces and punctuation, the most telling first.
HEADERS = {
    "file": "file filename fcs fcsfile fcsfilename filepath path fcspath fcsname files",
    "id": "sample sampleid samplename specimen specimenid",
    "patient": "patient patientid subject subjectid usubjid subjid donor donorid ptid pid "
    "participant participantid individual individualid mouse mouseid animal animalid",
    "time": "time timepoint visit visitid visitnum visitnumber visitname tp",
    "batch": "batch batchid batchnum batchnumber",
}


def squash(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def likely_columns(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that people use for `role`, a key of [samples], the most telling first."""
    known = (HEADERS | {"panel": "panel tube panelname panelid stain"})[role].split()
    found = [header for header in headers if squash(header) in known]
    return sorted(found, key=lambda header: known.index(squash(header)))


def natural_key(text: str) -> tuple:
    """Sorts W3 before W12."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], text


def level_keys(texts: Iterable[str]) -> dict[str, str]:
    """Give one key to values that differ only in case, spacing, or the spelling of yes or 1.0."""
    words = {text: fold(text) for text in texts}
    present = set(words.values()) - MISSING
    # T and F mean true and false only among their own kind: beside N, they are tissues.
    lettered = present & {"t", "f"} and not present <= {"t", "f", "true", "false", "1", "0"}
    yes_or_no = not lettered and all(flag(word) in (0, 1) for word in present)

    def key(word: str) -> str:
        if yes_or_no and word in present:
            return "yes" if flag(word) else "no"
        numbers = set(number_readings(word).values())
        if len(numbers) == 1 and len(word) < 15 and "e" not in word:
            return repr(numbers.pop())
        return {"y": "yes", "n": "no"}.get(word, word)

    return {text: key(word) for text, word in words.items()}


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each value to the commonest spelling of its level."""
    times = Counter(texts)
    keys = level_keys(times)
    usual: dict[str, str] = {}
    for text in sorted(times, key=lambda text: (-times[text], text)):
        usual.setdefault(keys[text], text)
    return {text: usual[keys[text]] for text in times}


def same_level(wanted: str, texts: Iterable[str]) -> list[str]:
    """The values that spell `wanted`, a value from the study file."""
    texts = list(texts)
    keys = level_keys([wanted, *texts])
    return [text for text in texts if keys[text] == keys[wanted]]


def loose_id(text: str) -> str:
    """An ID without what spreadsheets and typists change: case, punctuation, leading zeros."""
    return " ".join(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", text.casefold()))
