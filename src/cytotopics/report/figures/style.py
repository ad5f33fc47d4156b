"""The look that all figures share."""

import numpy as np
from matplotlib.colors import to_hex, to_rgb

INK = "#222222"
GREY = "#6b6b6b"
FAINT = "#e3e3e3"
FRAME = "#c8c8c8"
ALERT = "#b2182b"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

# Sizes of type, in points.
TITLE = 8.0
BODY = 7.0
SMALL = 6.0


def ink_on(fill: str) -> str:
    """The colour of text that can be read on `fill`."""
    red, green, blue = to_rgb(fill)
    return "white" if 0.3 * red + 0.59 * green + 0.11 * blue < 0.5 else INK


def blend(start: str, end: str, share: float) -> str:
    """The colour `share` of the way from `start` to `end`."""
    red, green, blue = (1 - share) * np.array(to_rgb(start)) + share * np.array(to_rgb(end))
    return to_hex((red, green, blue))
