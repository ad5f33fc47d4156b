"""A part of the page that the browser draws, from data in the page."""

import gzip
import json
from base64 import b64encode
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Explorer:
    """`data` is plain JSON, without NaN, for the function that `script` names in `explorers`."""

    name: str  # its id on the page, which links point to
    script: str
    section: str
    title: str
    caption: str
    data: Any
    _packed: str = ""

    @property
    def packed(self) -> str:
        return self._packed or packed(self.data)

    def sealed(self) -> "Explorer":
        """With its data only as the page holds it."""
        return replace(self, data=None, _packed=self.packed)


@dataclass(frozen=True)
class Link:
    """A way to the part of the page with the id `to`. An explorer is then asked to `show` this."""

    text: str
    to: str
    show: dict[str, str] | None = None


def packed(data: Any) -> str:
    """As the page's `unpacked` reads it."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
