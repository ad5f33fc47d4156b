"""A drawing as a PNG, painted by matplotlib's Agg without a figure around it."""

import struct
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from PIL import Image

from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.fonts import baselines, printed
from cytotopics.report.figures.marks import DASHES, Box, Dots, Label, Mark, Mesh, Paths, stretched

PNG_DPI = 300
_SOLID: Any = [(0, None)]
_MARKERS = {  # one unit across
    "o": Path.circle(radius=0.5),
    "s": Path([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (0, 0)], closed=True),
    "|": Path([(0, -0.5), (0, 0.5)]),
}


def as_png(drawing: Drawing) -> bytes:
    width, height = (int(side * PNG_DPI) for side in drawing.inches)
    canvas = Canvas(0, 0, width, height, PNG_DPI)
    canvas.pixels.fill(255)
    canvas.paint(drawing.layers())
    return encoded(canvas.pixels, level=3, dpi=PNG_DPI)


class Canvas:
    """A part of the sheet, given in pixels. `pixels` is its RGBA, and starts clear."""

    def __init__(self, left: int, top: int, width: int, height: int, dpi: int) -> None:
        self._agg, self._dpi = RendererAgg(width, height, dpi), dpi
        self._onto = Affine2D().scale(dpi, -dpi).translate(-left, top + height)
        self.pixels = np.asarray(self._agg.buffer_rgba())

    def paint(self, layers: Iterable[tuple[Mark, Box | None]]) -> None:
        for mark, clip in layers:
            pen = self._agg.new_gc()
            if clip:
                pen.set_clip_rectangle(Bbox(self._onto.transform(clip.corners()[::2])))
            match mark:
                case Label():
                    self._label(pen, mark)
                case Paths():
                    self._paths(pen, mark)
                case Dots():
                    self._dots(pen, mark)
                case Mesh():
                    self._mesh(mark)

    def _label(self, pen: GraphicsContextBase, label: Label) -> None:
        x, y = self._onto.transform_affine(np.array([[label.x, label.y]]))[0]
        scale, colour = self._dpi / 72, np.rint(255 * np.array([*to_rgb(label.colour), 0]))
        for line, below in baselines(label):
            ink, left, top = printed(line, label.size * scale, label.bold, label.ha)
            top += below * scale
            if label.upright:
                ink, corner = np.rot90(ink), (x + top, y + left)
            else:
                corner = (x + left, y - top - len(ink))
            image = np.full(ink.shape, colour.astype(np.uint8).view(np.uint32))
            image = image.view(np.uint8).reshape(*ink.shape, 4)
            image[..., 3] = ink[::-1]
            self._agg.draw_image(pen, round(corner[0]), round(corner[1]), image)

    def _paths(self, pen: GraphicsContextBase, mark: Paths) -> None:
        paths = [
            Path(np.concatenate([x, x[:1]]), closed=True) if mark.closed else Path(x)
            for x in mark.each()
        ]
        fills, nowhere = mark.fills if mark.fills[:, 3].any() else mark.fills[:0], np.empty((0, 2))
        dashes = [(0, list(x * np.array(DASHES))) for x in mark.widths] if mark.dashed else _SOLID
        placed = self._onto, paths, np.empty((0, 3, 3)), nowhere, Affine2D()
        given: Any = (
            *placed,
            fills,
            mark.edges,
            mark.widths,
            dashes,
            [not mark.crisp],
            [None],
            "screen",
        )
        self._agg.draw_path_collection(pen, *given)

    def _dots(self, pen: GraphicsContextBase, mark: Dots) -> None:
        pen.set_foreground(tuple(mark.edge), isRGBA=True)
        pen.set_linewidth(mark.width)
        shape, sizes = _MARKERS[mark.marker], mark.sizes * self._dpi / 72
        if mark.alike:
            pen.set_snap(mark.marker != "o")
            size, places = Affine2D().scale(sizes[0]), Path(mark.points)
            self._agg.draw_markers(pen, shape, size, places, self._onto, tuple(mark.fills[0]))
            return
        for at, (x, y) in enumerate(self._onto.transform(mark.points).tolist()):
            side, fill = sizes[at % len(sizes)], tuple(mark.fills[at % len(mark.fills)])
            self._agg.draw_path(pen, shape, Affine2D.from_values(side, 0, 0, side, x, y), fill)

    def _mesh(self, mark: Mesh) -> None:
        """Only on a canvas of the whole sheet."""
        rows, palette = mark.shades()
        image, left, top = stretched(palette.view(np.uint32)[:, 0].take(rows), mark.box, self._dpi)
        part = self.pixels.view(np.uint32)[top:, left:, 0][: len(image), : image.shape[1]]
        part[:] = image[: len(part), : part.shape[1]]


def encoded(
    pixels: np.ndarray, level: int, palette: np.ndarray | None = None, dpi: int = 0
) -> bytes:
    """A PNG of RGBA `pixels`, or of rows of an RGBA `palette`.

    Flat colours gain nothing from PNG's filters, and trying them takes most of the time. Pillow
    leaves them out of an image with a palette, so it compresses the bytes as if they were one.
    """
    (height, width), rows = pixels.shape[:2], np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    as_bytes = Image.frombuffer("P", rows.shape[::-1], rows, "raw", "P", 0, 1)
    per_metre = round(dpi / 0.0254)
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, height, 8, 6 if palette is None else 3, 0, 0, 0),
        b"PLTE": None if palette is None else palette[:, :3].tobytes(),
        b"pHYs": struct.pack(">2IB", per_metre, per_metre, 1) if dpi else None,
        b"IDAT": as_bytes.tobytes("zip", "P", False, level),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
        if data is not None
    )
