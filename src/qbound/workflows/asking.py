"""The keywords of `estimate` that say what is valued, laid over the states that are known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from qbound.core.arrays import Floats
from qbound.core.errors import Caveat, InputError, check_range
from qbound.core.labels import Labels
from qbound.core.mdp import SparseMDP
from qbound.core.scalars import plain, quoted
from qbound.core.text import listing
from qbound.io.models.by_state import terminal_rewards
from qbound.io.models.names import LARGEST_REWARD, find
from qbound.io.policies import described
from qbound.planning.horizon import check_horizon
from qbound.qstar.criteria import Criterion, Discounted, FiniteHorizon, LongRunAverage
from qbound.qstar.evidence import RewardRange, Support, Unseen
from qbound.qstar.plug_in import Question
from qbound.simulators.model import Model
from qbound.simulators.simulator import Simulator
from qbound.workflows.model_policy import complete_policy, lay_policy
from qbound.workflows.solve import check_criterion


@dataclass(frozen=True, eq=False)
class Asked:
    """The keywords as they were given. See `qstar.job.Asking`."""

    policy: Any = None
    baseline: Any = None
    horizon: int | None = None
    terminal_reward: Any = None
    criterion: str = "discounted"
    reward_range: tuple[float, float] | None = None

    support: Support | None = None  # of a known model
    discovers: bool = False
    fixed: Question | None = None  # where no sample can change it

    def about(self, model: Model) -> Self:
        """The same, checked as far as can be before any sample."""
        check_criterion(self.criterion, self.horizon, self.terminal_reward)
        if self.baseline is not None and self.policy is None:
            raise InputError(
                "baseline is what policy is compared with; give policy too. For the gain of the "
                "best policy, estimate that first, and give the result as policy."
            )
        if (ends := self.reward_range) is not None and model.timed:
            raise InputError(
                "reward_range cannot bound what was never sampled in a timed model, where a step "
                "may last any time. Leave it out.",
                "reward_range",
            )
        asked = replace(
            self,
            horizon=None if self.horizon is None else check_horizon(self.horizon, model.pairs),
            reward_range=ends
            if ends is None
            else check_range("reward_range", ends, LARGEST_REWARD),
            support=Support(model) if isinstance(model, SparseMDP) else None,
            discovers=isinstance(model, Simulator) and model._discovers,
        )
        if isinstance(model, SparseMDP):
            return replace(asked, fixed=asked.question(model))
        question, decided = asked.laid(model)
        return replace(asked, fixed=question) if decided and not asked.discovers else asked

    def portable(self) -> Self:
        """Without the user's functions, where they have been asked all that they will be."""
        if self.fixed is None:
            return self
        return replace(self, policy=None, baseline=None, terminal_reward=None)

    @property
    def is_given_policy(self) -> bool:
        """See `Asking`."""
        return self.policy is not None or (self.fixed is not None and self.fixed.policy is not None)

    def rows(self, pairs: int) -> int:
        """See `Asking`."""
        return pairs * (self.horizon or 1)

    def question(self, counted: SparseMDP) -> Question:
        """See `Asking`. The baseline acts where the policy abstains."""
        if self.fixed is not None:
            return self.fixed
        criterion, caveats = self._criterion(counted)
        policy = self._complete(counted, self.policy, self.baseline)
        return Question(criterion, policy, self._complete(counted, self.baseline, None), caveats)

    def laid(self, model: Model) -> tuple[Question, bool]:
        """The question wherever its policies may get to, and whether they decide in every state."""
        if self.fixed is not None:
            return self.fixed, True
        policies = [
            None if policy is None else lay_policy(model, policy, fallback, self.horizon)
            for policy, fallback in ((self.policy, self.baseline), (self.baseline, None))
        ]
        policy, baseline = (None if laid is None else laid.probability for laid in policies)
        decided = not any(laid.undecided.any() for laid in policies if laid is not None)
        return Question(self._criterion(model)[0], policy, baseline), decided

    def unseen(self, counted: SparseMDP, extremes: Floats, question: Question) -> Unseen | None:
        """See `Asking`. An episode may end unseen, and an unfound state may pay for ever."""
        if self.reward_range is None:
            return self.support
        low, high = self.checked_against(extremes.min(), extremes.max())
        reach = question.criterion.reach(counted.gamma)
        beyond = (low * reach, high * reach) if self.discovers and reach < np.inf else ()
        return RewardRange(low, high, counted.gamma, (0.0, *beyond))

    def checked_against(self, lowest: float, highest: float) -> tuple[float, float]:
        """The range of the rewards, given the `lowest` and `highest` that were seen."""
        low, high = self.reward_range or (lowest, highest)
        dust = 1e-9 * max(abs(low), abs(high))
        if lowest < low - dust or highest > high + dust:
            seen = lowest if lowest < low - dust else highest
            raise InputError(
                f"A reward of {seen:g} lies outside reward_range, which is {low:g} to {high:g}. "
                "Give a range that holds every reward.",
                "reward_range",
            )
        return low, high

    def settings(self, states: Labels) -> dict[str, Any]:
        """Those that were given, as JSON values."""
        named = {
            "policy": described(self.policy),
            "baseline": described(self.baseline),
            "horizon": self.horizon,
            "terminal_reward": self._named_terminal_rewards(states),
            "criterion": None if self.criterion == "discounted" else self.criterion,
            "reward_range": self.reward_range and list(self.reward_range),
        }
        return {name: value for name, value in named.items() if value is not None}

    def _named_terminal_rewards(self, states: Labels) -> Any:
        given = self.terminal_reward
        if given is None or (self.discovers and callable(given)):
            return described(given)
        if self.discovers and isinstance(given, Mapping):
            return {str(plain(state)): float(paid) for state, paid in given.items()}
        paid = terminal_rewards(states, given)
        if self.discovers:
            return float(paid[0])
        return (
            dict(zip(states.text.filter(paid != 0), paid[paid != 0].tolist(), strict=True)) or None
        )

    def _criterion(self, model: Model) -> tuple[Criterion, tuple[Caveat, ...]]:
        if self.horizon is None:
            return (LongRunAverage() if self.criterion == "average" else Discounted()), ()
        states, given, strangers = model.pairs.states, self.terminal_reward, []
        if self.discovers and isinstance(given, Mapping):
            known = dict(zip(given, find(states, given) >= 0, strict=True))
            strangers = [quoted(state) for state in given if not known[state]]
            given = {state: paid for state, paid in given.items() if known[state]} or None
        steps = check_horizon(self.horizon, model.pairs)
        message = f"terminal_reward is never paid in {listing(strangers)}, which no sample reached."
        caveats = (Caveat("unpaid-terminal-reward", message),) if strangers else ()
        return FiniteHorizon(steps, terminal_rewards(states, given)), caveats

    def _complete(self, mdp: SparseMDP, policy: Any, fallback: Any) -> Floats | None:
        if policy is None:
            return None
        return complete_policy(mdp, policy, fallback, self.horizon, "baseline")
