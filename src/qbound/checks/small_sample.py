"""Are the tested rows enough to show how far they scatter?"""

from collections.abc import Iterator

import numpy as np

from qbound.checks.check import Check, Evidence
from qbound.core.text import plural
from qbound.evaluation.estimator import Assumption

FEW_UNITS = 10  # with fewer, Student's quantile is over 15% above the normal one


def _few_episodes(evidence: Evidence) -> Iterator[str]:
    log, split, estimand = evidence.trial.log, evidence.trial.split, evidence.trial.estimand
    if split.size < FEW_UNITS:
        yield (
            f"The intervals rest on only {plural(split.size, split.unit)}, so they are wide. "
            "More rows in the same ones will help little."
        )
    if split.unit == "block" and estimand.start == "first":
        yield (
            f"With only {plural(log.episodes, 'episode')}, the values are from their own first "
            "states, and the intervals do not allow for other ways to start."
        )


def _constant_reward(evidence: Evidence) -> Iterator[str]:
    """Where episodes end, the same reward at each step still tells long ones from short."""
    trial, estimand = evidence.trial, evidence.trial.estimand
    lengths_differ = estimand.gamma and trial.census.may_end and any(estimand.reward_range)
    if np.ptp(estimand.reward_range) == 0 and not (estimand.rewards_stated or lengths_differ):
        yield (
            f"Every logged reward is the same, {estimand.reward_range[0]:g}, so the log cannot "
            "show what any action does, nor that nothing does better. Log until some other reward "
            "occurs, or give --reward-range (reward_range= in Python)."
        )


FEW_EPISODES = Check("few-episodes", Assumption.LARGE_SAMPLE, _few_episodes)
CONSTANT_REWARD = Check("constant-reward", Assumption.LARGE_SAMPLE, _constant_reward, refuses=True)
