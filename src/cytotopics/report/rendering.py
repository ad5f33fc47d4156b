"""Filling the templates, with the styles, scripts and as many pictures as there is room for."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cytotopics.report import introduction
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData

MOST_BYTES = 24_000_000


def rendered(
    run: RunData, pictures: Sequence[Picture], made: date | None, partial_as: str = "", **parts: Any
) -> str:
    templates = Environment(
        loader=PackageLoader("cytotopics.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    render = partial(
        templates.get_template("report.html").render,
        styles=_assets("styles", ".css"),
        libraries=_libraries(),
        scripts=_assets("scripts", ".js"),
        title=introduction.title(run),
        size=introduction.cohort_size(run),
        made=made,
        versions=run.results.record["versions"],
        partial_as=partial_as,
        cautions=sum(map(len, parts["doubts"].values())),
        **parts,
    )
    return render(embedded=_fitting(pictures, MOST_BYTES - len(render(embedded=()).encode())))


def _assets(folder: str, ending: str) -> Markup:
    """The text of a folder's files, in the order of their names."""
    found = files("cytotopics.report").joinpath("assets", folder).iterdir()
    chosen = sorted((each for each in found if each.name.endswith(ending)), key=lambda x: x.name)
    return Markup("\n".join(each.read_text(encoding="utf-8") for each in chosen))


def _libraries() -> Markup:
    """Their licence asks to go with every copy."""
    return Markup("/*\n{}*/\n{}").format(_assets("vendor", ".LICENSE"), _assets("vendor", ".js"))


def _fitting(pictures: Sequence[Picture], room: int) -> set[str]:
    """The names of those that the page has room for. The later pages of long figures go first."""
    kept = set()
    for picture in sorted(pictures, key=lambda x: x.spec.page):
        if (size := len(picture.address) + len(picture.spec.caption + picture.holds)) <= room:
            room -= size
            kept.add(picture.spec.name)
    return kept
