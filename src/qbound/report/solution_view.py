"""What the report on `solve` shows."""

from qbound.core.text import shorten
from qbound.report.picture import Picture
from qbound.report.settings import command_of, rows_of
from qbound.results.solution import Solution, first_states, worth_of

STATES_SHOWN = 30


class SolutionView:
    """A `Solution`, arranged for solution.html and for its plot."""

    template = "solution.html"
    charts = ()

    def __init__(self, result: Solution) -> None:
        whose = "The best policy" if result.settings["optimal"] else "The policy"
        self.result = result
        self.title = f"{whose} {worth_of(result)}."
        self.subject = shorten(result.settings.get("model", ""))
        self.settings = rows_of(result.settings)
        self.command = command_of(result.settings)
        self.values = result.values()
        self.states = first_states(result, STATES_SHOWN)
        self.picture = Picture.of({"Policy": result.policy})
