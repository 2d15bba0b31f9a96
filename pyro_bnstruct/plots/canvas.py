"""Axes, colours and text that all pictures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These come from Okabe and Ito's palette for colour-blind readers. No plot relies on colour alone.
BLUE, ORANGE, VERMILION, GREEN, PURPLE = "#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7"
INK, GREY, PALE = "#222222", "#888888", "#EEF3F7"

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text options that keep `$` and backslashes in users' names from being read as mathematics."""

NOT_CONVERGED = "Not converged: this picture may be wrong. See summary()."
"""The warning that a picture of a posterior carries if the run failed its checks."""


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or if it is None, the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    return _pyplot().subplots(figsize=(width, height), layout="constrained")[1]


def text_width(text: str, size: float) -> float:
    """Measure the longest line of a plain text at this font size, in inches."""
    _pyplot()
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=size)
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("The plots need matplotlib: pip install matplotlib") from error
    return pyplot
