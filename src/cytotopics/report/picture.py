"""A static figure as the page holds it."""

from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property

from cytotopics.report.figures import FigureSpec
from cytotopics.store.layout import file_stem

_PIXELS_PER_INCH = 120


@dataclass(frozen=True)
class Picture:
    """A figure as drawn, with its width and height."""

    spec: FigureSpec
    image: bytes
    media_type: str
    inches: tuple[float, float]
    holds: str = ""  # its panels, axes and colours, in words

    @cached_property
    def address(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.image).decode()}"

    @property
    def pixels(self) -> list[int]:
        return [round(side * _PIXELS_PER_INCH) for side in self.inches]

    @property
    def file(self) -> str:
        return f"figures/{file_stem(self.spec.name)}.svg"

    @property
    def saved_as(self) -> str:
        return f"{file_stem(self.spec.name)}.{'png' if self.media_type == 'image/png' else 'svg'}"
