"""`qbound demo`: the main job, on a problem whose truth is known."""

from functools import partial
from typing import TYPE_CHECKING

import qbound
from qbound.cli.flags import Output, Seed
from qbound.cli.terminal import present, working

if TYPE_CHECKING:
    from qbound.results.result import Result

MACHINES, WEEKS = 1_000, 50
REPLACED = (0.02, 0.02, 0.05, 0.1, 0.1, 0.1, 0.15, 0.3, 0.6, 0.9)  # practice, at each wear
STORY = (
    f"A plant has logged {MACHINES:,} machines for {WEEKS} weeks. Each week it keeps a machine, "
    "which earns less and breaks down more often as it wears from 0 to 9, or pays to replace it. "
    "The crew mostly waits until wear 8. From that log alone, is there a better rule?"
)


def demo(output: Output, seed: Seed = 0) -> None:
    """See the main job on a simulated plant: when to replace a machine that wears.

    For example: qbound demo --out demo
    """
    with working(output):
        result, true_gain = _run(seed)
    present(result, output, partial(_told, result, true_gain), true_improvement=true_gain)


def _run(seed: int) -> tuple["Result", float]:
    """The result on a simulated log, and the exact gain of its policy."""
    plant = qbound.problems.machine_replacement(len(REPLACED))
    practice = {wear: {"keep": 1 - p, "replace": p} for wear, p in enumerate(REPLACED)}
    rows = qbound.simulate(plant, practice, rows=MACHINES * WEEKS, horizon=WEEKS, seed=seed).table()
    rows = rows.rename({"state": "wear", "next_state": "next_wear"})
    log = qbound.read_log(rows, state="wear", next_state="next_wear")
    result = qbound.fit(log, gamma=plant.gamma, seed=seed)
    learned = qbound.solve(plant, policy=result.policy, fallback=practice)
    return result, learned.value - qbound.solve(plant, policy=practice).value


def _told(result: "Result", true_gain: float, summary: str) -> str:
    from qbound.results.summary import Summary
    from qbound.results.wording import level_of, paragraph

    gain, digits = result.improvement, Summary(result).digits
    assert gain is not None
    place = "inside" if gain.lower <= true_gain <= gain.upper else "outside"
    truth = (
        "The plant is simulated, so the true gain is known: "
        f"{digits.number(true_gain, signed=True)}, {place} the {level_of(gain)} interval of "
        f"{digits.span(gain, signed=True)}."
    )
    return f"{paragraph(STORY)}\n\n{summary}\n\n{paragraph(truth)}\nVerdict: {result.verdict}"
