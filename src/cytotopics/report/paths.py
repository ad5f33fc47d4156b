"""A report is forwarded, so it names files and never the folders that they lie in."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

_FILE_KEYS = (
    *("table", "clinical", "panel", "compensation", "single_stains", "parameters", "gating"),
    "annotations",
)
_FOLDERS = r"""(?:[^\s\\/'"]+[\\/])"""
_ROOT = r"(?:[A-Za-z]:|\\)?[\\/]"


def without_folders(text: str, settings: dict[str, Any]) -> str:
    """Cut each absolute path to its last part. Folders that `settings` name may hold spaces."""
    known = sorted(set(_folders(settings)), key=len, reverse=True)
    starts = "|".join([*(re.escape(folder) + r"[\\/]" for folder in known), _ROOT + _FOLDERS])
    return re.sub(rf"""(?<![^\s'"(])(?:{starts}){_FOLDERS}*""", "", text)


def listed_settings(settings: dict[str, Any], under: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting by its dotted name, with files by their names alone."""
    for key, value in settings.items():
        if key == "outcomes" and not under:
            value = {each["name"]: each | {"name": None} for each in value}
        if isinstance(value, dict):
            yield from listed_settings(value, f"{under}{key}.")
        elif value not in (None, []):
            # Deeper keys are the user's own words, such as a column called "panel".
            is_file = key in _FILE_KEYS and under.count(".") == 1 and isinstance(value, str)
            is_file = (is_file or under == "counts.tables.") and under + key != "samples.panel"
            yield under + key, PureWindowsPath(value).name if is_file else value


def _folders(settings: dict[str, Any]) -> Iterator[str]:
    sections = [section for section in settings.values() if isinstance(section, dict)]
    sections += [section for own in settings.get("panels", {}).values() for section in own.values()]
    paths = [section.get(key) for section in sections for key in _FILE_KEYS]
    paths += ((settings.get("counts") or {}).get("tables") or {}).values()
    for path in (each for each in paths if isinstance(each, str)):
        pure = PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path)
        yield from (str(folder) for folder in pure.parents if folder.name)
