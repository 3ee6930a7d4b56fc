"""Is a log without episodes really one history? It is several, laid end to end, if an unused column
keeps each value for one run of rows, and the case jumps wherever that value changes."""

import math
from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence
from qbound.core.arrays import Floats, Ints, Mask
from qbound.core.column import CASE_ROLES
from qbound.core.text import shorten
from qbound.evaluation.estimator import Assumption
from qbound.io.guards.excerpt import numbered
from qbound.scores.chance import beyond_chance

JUMP = 0.5  # in nats: by so much a move between runs must be more surprising than one within them
BINS = 8


def _unnamed_episode(evidence: Evidence) -> Iterator[str]:
    log = evidence.trial.log
    ids = [each.name for each in log.columns if each.role == "unused"]
    if not ids or all(each.code != "one-trajectory" for each in log.warnings):
        return
    cases, at = evidence.excerpt.cases, np.flatnonzero(evidence.excerpt.follows)
    known = [cases.label.astype(np.int64)] + [
        _binned(cases.columns[each.name]) for each in log.columns if each.role in CASE_ROLES
    ]
    for name in ids:
        group = numbered(cases.columns[name])
        between = group[at] != group[at - 1]
        if not 1 < between.sum() <= min(group.max(), len(at) / 2):
            continue
        for state in known:
            surprise = _surprise(state[at - 1], state[at], ~between)
            jump = surprise[between].mean() - surprise[~between].mean()
            error = max(surprise[between].std(), surprise.std()) / math.sqrt(between.sum())
            if jump > max(JUMP, beyond_chance(len(known) * len(ids), sides=1) * error):
                yield (
                    f"No column names the episodes, but the case jumps wherever '{shorten(name)}' "
                    "changes, so the log seems to be several histories. Name that column with "
                    "--episode (episode= in Python)."
                )
                return


def _binned(values: Floats) -> Ints:
    count = int((rank := numbered(values)).max()) + 1
    return rank * min(BINS, count) // count


def _surprise(before: Ints, after: Ints, teaching: Mask) -> Floats:
    """−log P(after | before) by the other `teaching` moves, and one that ignores `before`."""
    move, overall = numbered(before * (after.max() + 1) + after), np.bincount(after) / len(after)
    alike, others = (np.bincount(each, teaching)[each] - teaching for each in (move, before))
    return np.asarray(np.log(others + 1) - np.log(alike + overall[after]))


UNNAMED_EPISODE = Check("unnamed-episode", Assumption.ONE_HISTORY, _unnamed_episode, refuses=True)
