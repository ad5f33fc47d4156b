"""A drawing as an SVG, in points. Its text stays editable."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from itertools import groupby

import numpy as np

from cytotopics.report.figures.as_png import Canvas, encoded
from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.fonts import FAMILIES, baselines
from cytotopics.report.figures.marks import DASHES, Box, Dots, Label, Mark, Mesh, Paths, stretched

SVG_DPI = 200  # of the point clouds, which it holds as bitmaps
_LEVEL = 5
_SPARE = 20  # pixels, for the dots and lines at the edge of a bitmap
_ANCHORS = {"left": "", "center": ' text-anchor="middle"', "right": ' text-anchor="end"'}
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_PIXELATED = ' style="image-rendering:crisp-edges;image-rendering:pixelated"'


def as_svg(drawing: Drawing) -> bytes:
    width, height = (f"{72 * side:.2f}" for side in drawing.inches)
    fonts = ", ".join(f"'{name}'" for name in (*FAMILIES, "Arial", "Helvetica"))
    parts = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'version="1.1" width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}">',
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>',
        f'<g font-family="{fonts}, sans-serif" stroke-linejoin="round">',
    ]
    clips: dict[Box, int] = {}
    for (clip, raster), layers in groupby(drawing.layers(), lambda x: (x[1], x[0].raster)):
        if clip and clip not in clips:
            clips[clip] = len(clips)
            parts.append(f'<clipPath id="clip{clips[clip]}"><rect {_place(clip)}/></clipPath>')
        parts.append(f'<g clip-path="url(#clip{clips[clip]})">' if clip else "<g>")
        marks = [mark for mark, _ in layers]
        parts += [_bitmap(marks, drawing)] if raster else (x for m in marks for x in _elements(m))
        parts.append("</g>")
    return "\n".join([*parts, "</g>", "</svg>", ""]).encode()


def _elements(mark: Mark) -> Iterator[str]:
    match mark:
        case Label():
            return _label(mark)
        case Paths():
            return _paths(mark)
        case Dots():
            return _dots(mark)
        case Mesh():
            return _mesh(mark)


def _label(label: Label) -> Iterator[str]:
    style = f'font-size="{label.size:.3g}" fill="{label.colour}"{_ANCHORS[label.ha]}'
    style += ' font-weight="bold"' * label.bold
    for line, below in baselines(label):
        x, y = 72 * label.x + below * label.upright, 72 * label.y + below * (not label.upright)
        turn = f' transform="rotate(-90 {x:.2f} {y:.2f})"' * label.upright
        text = escape(_NOT_XML.sub(" ", line), quote=False)
        yield f'<text x="{x:.2f}" y="{y:.2f}" {style}{turn}>{text}</text>'


def _paths(mark: Paths) -> Iterator[str]:
    looks = np.column_stack([mark.fills, mark.edges, mark.widths]).tolist()
    for points, look in zip(mark.each(), looks, strict=True):
        steps = "L".join(["%.2f %.2f"] * len(points)) % tuple((72 * points).ravel().tolist())
        yield f'<path d="M{steps}{"z" * mark.closed}" {_style(tuple(look), mark.dashed)}/>'


def _dots(mark: Dots) -> Iterator[str]:
    sizes, fills = mark.sizes.tolist(), mark.fills.tolist()
    styles = [_style((*fill, *mark.edge.tolist(), mark.width), False) for fill in fills]
    for at, (x, y) in enumerate((72 * mark.points).tolist()):
        size, style = sizes[at % len(sizes)], styles[at % len(styles)]
        if mark.marker == "o":
            yield f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{size / 2:.3g}" {style}/>'
        elif mark.marker == "s":
            yield f"<rect {_place(Box(x - size / 2, y - size / 2, size, size), 1)} {style}/>"
        else:
            yield f'<path d="M{x:.2f} {y - size / 2:.2f}v{size:.3g}" {style}/>'


def _mesh(mark: Mesh) -> Iterator[str]:
    box, (rows, palette) = mark.box, mark.shades()
    if mark.as_ == "pixels":
        yield _image(encoded(rows, _LEVEL, palette), box, _PIXELATED)
    elif mark.as_ == "bitmap":
        yield _image(encoded(stretched(rows, box, SVG_DPI)[0], _LEVEL, palette), box)
    else:
        width, height = box.width / rows.shape[1], box.height / len(rows)
        for (row, column), shade in np.ndenumerate(rows):
            cell = Box(box.left + column * width, box.top + row * height, width, height)
            yield f'<rect {_place(cell)} fill="#{palette[shade, :3].tobytes().hex()}"/>'


def _bitmap(marks: Sequence[Mark], drawing: Drawing) -> str:
    """Of no more of the sheet than the marks reach."""
    reach = [x.points.T for x in marks if isinstance(x, Paths | Dots)]
    x, y = np.concatenate(reach, axis=1) * SVG_DPI
    ends = np.array([[x.min(), y.min()], [x.max(), y.max()]]) + np.array([[-_SPARE], [_SPARE]])
    start, end = ends.clip(0, np.multiply(drawing.inches, SVG_DPI)).astype(int)
    (left, top), (width, height) = start.tolist(), np.maximum(end - start, 1).tolist()
    canvas = Canvas(left, top, width, height, SVG_DPI)
    canvas.paint((mark, None) for mark in marks)
    box = Box(*(side / SVG_DPI for side in (left, top, width, height)))
    return _image(encoded(canvas.pixels, _LEVEL), box)


def _image(png: bytes, box: Box, style: str = "") -> str:
    address = f"data:image/png;base64,{b64encode(png).decode()}"
    return f'<image {_place(box)} preserveAspectRatio="none"{style} xlink:href="{address}"/>'


def _place(box: Box, scale: float = 72) -> str:
    return 'x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"'.format(*(scale * x for x in box))


@lru_cache(1024)
def _style(look: tuple[float, ...], dashed: bool) -> str:
    """From the RGBA of a fill, that of an edge, and the edge's width."""
    style, width = _paint("fill", *look[:4]), look[8]
    if width and look[7]:
        style += f' {_paint("stroke", *look[4:8])} stroke-width="{width:.3g}"'
        style += ' stroke-dasharray="{:.3g},{:.3g}"'.format(*np.multiply(DASHES, width)) * dashed
    return style


def _paint(part: str, red: float, green: float, blue: float, alpha: float) -> str:
    colour = "#" + bytes(round(255 * x) for x in (red, green, blue)).hex() if alpha else "none"
    return f'{part}="{colour}"' + f' {part}-opacity="{alpha:.3g}"' * (0 < alpha < 1)
