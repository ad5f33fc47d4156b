"""Filling the templates, with the styles, scripts and as many pictures as there is room for."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cytotopics.report.picture import Picture

MOST_BYTES = 24_000_000


def rendered(pictures: Sequence[Picture], **parts: Any) -> str:
    """With all the pictures, unless the page is then too large."""
    render = partial(_template(), cautions=sum(map(len, parts["doubts"].values())), **parts)
    if sum(map(_size, pictures)) < MOST_BYTES:
        page = render(embedded={picture.spec.name for picture in pictures})
        if len(page.encode()) <= MOST_BYTES:
            return page
    return render(embedded=_fitting(pictures, MOST_BYTES - len(render(embedded=()).encode())))


@cache
def _template() -> Callable[..., str]:
    templates = Environment(
        loader=PackageLoader("cytotopics.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return partial(
        templates.get_template("report.html").render,
        styles=_assets("styles", ".css"),
        libraries=_libraries(),
        scripts=_assets("scripts", ".js"),
    )


def _assets(folder: str, ending: str) -> Markup:
    """The text of a folder's files, in the order of their names."""
    found = files("cytotopics.report").joinpath("assets", folder).iterdir()
    chosen = sorted((each for each in found if each.name.endswith(ending)), key=lambda x: x.name)
    return Markup("\n".join(each.read_text(encoding="utf-8") for each in chosen))


def _libraries() -> Markup:
    """Their licence asks to go with every copy."""
    return Markup("/*\n{}*/\n{}").format(_assets("vendor", ".LICENSE"), _assets("vendor", ".js"))


def _size(picture: Picture) -> int:
    return len(picture.address) + len(picture.spec.caption + picture.holds)


def _fitting(pictures: Sequence[Picture], room: int) -> set[str]:
    """The names of those that the page has room for. The later pages of long figures go first."""
    kept = set()
    for picture in sorted(pictures, key=lambda x: x.spec.page):
        if (size := _size(picture)) <= room:
            room -= size
            kept.add(picture.spec.name)
    return kept
