"""Notebook display and plotting for the objects that users hold."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayed:
    """Hands the object to the report on demand, so that nothing else depends on presentation."""

    def plot(self) -> "Figure":
        """A Matplotlib figure of this object."""
        from qbound import report

        return report.plot(self)

    def _repr_html_(self) -> str:
        from qbound import report

        return report.fragment(self)


def page_of(shown: Displayed) -> str:
    """The whole report on a result, as one HTML document."""
    from qbound import report

    return report.page(shown)
