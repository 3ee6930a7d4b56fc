"""Results as pages and plots. Pages draw with HTML alone, so only `plot` loads Matplotlib."""

from typing import TYPE_CHECKING

from qbound.display import Displayed
from qbound.report.html import fragment, page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["fragment", "page", "plot"]


def plot(shown: Displayed) -> "Figure":
    """A figure of a result or a policy."""
    from qbound.report.plots import figure_of

    return figure_of(shown)
