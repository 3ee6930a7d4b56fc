"""A policy's value, by running it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from qbound.core.errors import Caveat, InputError, check_number, check_whole
from qbound.core.interval import Interval, verdict_of
from qbound.core.mdp import SparseMDP
from qbound.core.parallel import as_executor
from qbound.core.text import plural
from qbound.io.policies import described
from qbound.policies.policy import Policy
from qbound.results.load import policy_in
from qbound.results.result import Result
from qbound.results.sections import Doubts, Objection, Question, Reading, Runs
from qbound.scores.interval import Scores, interval
from qbound.simulators.environment import Environment, is_environment
from qbound.simulators.episodes import SimulatedWorld
from qbound.simulators.layout import StateLayout
from qbound.simulators.model import check_model, with_gamma
from qbound.simulators.players.arrayed import fits_arrays
from qbound.simulators.players.lockstep import ArrayPlayer
from qbound.simulators.players.player import EpisodePlan, Player
from qbound.simulators.players.stepwise import StepPlayer
from qbound.simulators.players.table import TablePlayer
from qbound.simulators.simulator import Simulator
from qbound.simulators.streams import derived_seed
from qbound.workflows.acting import actor_of, as_policy, function_policy
from qbound.workflows.model_policy import complete_policy, depends_on_step, is_function, lay_policy
from qbound.workflows.monte_carlo import PlayScores
from qbound.workflows.paired_play import MOST_EPISODES, PairedPlay
from qbound.workflows.resuming import seeds_of
from qbound.workflows.solve import check_criterion

PLAYING = 3  # the key of its streams, which no search for a policy has seen
FEW_EPISODES = 30  # the usual least for a normal approximation
WITHHOLDING = {"not-mixed": "the runs have not forgotten their start"}
BEGINS_AGAIN = Caveat(
    "episodes-end",
    "Episodes can end, and a new one then began at once, so this is the reward a step over many "
    "episodes. For an episode's total, use gamma=1.",
)


def play(
    model: Any,
    policy: Any,
    *,
    baseline: Any = None,
    gamma: float | None = None,
    horizon: int | None = None,
    criterion: Literal["discounted", "average"] = "discounted",
    episodes: int | None = None,
    precision: float | None = None,
    level: float = 0.95,
    seed: int = 0,
    executor: Any = None,
) -> Result:
    """Run a policy from the start, and give its value with an interval.

    After Ctrl-C or an error, the exception's `partial_result` holds the finished episodes.

    Args:
        model: An MDP, a Simulator, or a Gymnasium environment with discrete actions. Its states may
            be continuous or endless in number. An environment's own time limit ends an episode.
        policy: A policy in any form. A function takes one state.
        baseline: A policy that gets the same random numbers, for an `improvement` and a verdict.
            It also acts where `policy` abstains.
        gamma: The discount; by default the model's own, and 1 for an environment.
        horizon: Count only so many steps.
        criterion: With "average", the value is the reward a step in the long run.
        episodes: How many to play, 1,000 by default; with a `precision`, the most. Under the
            average reward they are long runs, 32 by default.
        precision: Go on until the improvement, or else the value, has this half-width.
        level: The two-sided level of each interval.
        seed: Fixes every random number.
        executor: A `concurrent.futures.Executor` or a Dask client. It never changes the result.

    Example:
        >>> machine = qbound.problems.machine_replacement()
        >>> def rule(wear):
        ...     return "replace" if wear > 3 else "keep"
        >>> qbound.play(machine, rule, baseline=qbound.always("keep"), precision=0.5).improvement
    """
    check_criterion(criterion, horizon, None)
    if policy is None:
        raise InputError("policy is None; give the policy that is to be played.")
    if episodes is not None:
        check_number("episodes", episodes := check_whole("episodes", episodes, 2), 2, MOST_EPISODES)
    if precision is not None:
        precision = check_number("precision", precision, 0, math.inf, "()")
    average = criterion == "average"
    experiment = Experiment.of(model, 1 if average else gamma, horizon, level, seed, executor)
    paired = experiment.paired(
        policy, *[baseline] * (baseline is not None), in_episodes=not average
    )
    asked = {"policy": described(policy), "baseline": described(baseline)}
    asked |= {"criterion": criterion, "gamma": None} if average else {}
    settings = experiment.settings("play") | asked | {"episodes": episodes, "precision": precision}
    shown = experiment.shown(policy)
    try:
        if average:
            paired.play_runs(episodes, precision)
        else:
            paired.play_episodes(experiment.plan, episodes, precision)
    except (Exception, KeyboardInterrupt) as error:
        vars(error)["partial_result"] = None
        if paired.episodes >= 2:
            message = f"The run stopped early, after {plural(paired.episodes, 'episode')}."
            paired.caveats += (Caveat("interrupted", message),)
            vars(error)["partial_result"] = experiment.result(paired, shown, settings)
            error.add_note("The finished episodes are in this error's partial_result.")
        raise
    return experiment.result(paired, shown, settings)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Where policies are played, with the checked keywords that `play` and `fit` share."""

    model: Any
    layout: StateLayout | None  # a known model needs none
    plan: EpisodePlan
    level: float
    seed: int
    executor: Any

    @classmethod
    def of(
        cls, model: Any, gamma: Any, horizon: Any, level: Any, seed: Any, executor: Any
    ) -> "Experiment":
        """From a user's keywords."""
        layout = None
        if is_environment(model):
            layout = Environment(model, None).layout()
            gamma = check_number("gamma", 1 if gamma is None else gamma, 0, 1)
        else:
            model = with_gamma(check_model(model), gamma)
            gamma = model.gamma
        if isinstance(model, Simulator):
            layout = SimulatedWorld.seedable(model).layout()
        plan = EpisodePlan(gamma, None if horizon is None else check_whole("horizon", horizon, 1))
        level, seed = check_number("level", level, 0, 1, "()"), check_whole("seed", seed, 0)
        return cls(model, layout, plan, level, seeds_of(seed)[0], executor)

    def paired(self, *policies: Any, in_episodes: bool = True) -> PairedPlay:
        """A policy and any baseline, which acts where that abstains. None acts at random.

        Long runs are too few to gain from playing a compiled step in arrays.
        """
        fallbacks = (*policies[1:], None)
        players = [
            self._player(*each, in_episodes) for each in zip(policies, fallbacks, strict=True)
        ]
        tables = self.layout is not None and not all(p is None or is_function(p) for p in policies)
        executor = as_executor(self.executor, may_fork=not tables)
        return PairedPlay(players, derived_seed(self.seed, PLAYING), self.level, executor)

    def settings(self, command: str) -> dict[str, Any]:
        """As JSON values."""
        gamma, horizon, _ = self.plan
        own = {"gamma": gamma, "horizon": horizon, "level": self.level, "seed": self.seed}
        return {"command": command, **own}

    def shown(self, policy: Any) -> Policy:
        """A policy in any form, as a result holds it."""
        if self.layout is not None:
            return as_policy(policy, self.layout)
        if is_function(source := policy_in(policy)):
            return function_policy(source, self.model.pairs.actions)
        if isinstance(source, Policy):
            return source
        laid = lay_policy(self.model, source, None, self._steps_of(source))
        return Policy.over(laid.pairs, laid.probability * ~laid.undecided[laid.pairs.state])

    def result(
        self, paired: PairedPlay, policy: Policy, settings: dict[str, Any], training_steps: int = 0
    ) -> Result:
        """What the finished episodes show."""
        played, scored = paired.played, PlayScores.of(paired.played)
        warnings = (
            *paired.caveats,
            *self._doubts(paired, scored),
            *getattr(self.model, "caveats", ()),
        )
        warnings += (BEGINS_AGAIN,) * (settings["gamma"] is None and any(p.ended for p in played))
        objections = [
            Objection(w.code, WITHHOLDING[w.code]) for w in warnings if w.code in WITHHOLDING
        ]

        def bounded(scores: Scores | None) -> Interval | None:
            if scores is None or not objections:
                return None if scores is None else interval(scores, self.level)
            return Interval(scores.estimate, -math.inf, math.inf, self.level)

        value, rival, gain = map(bounded, scored)
        words = "the baseline policy" if settings["baseline"] else "random actions"
        return Result(
            policy=policy,
            verdict=verdict_of(gain, bool(objections)),
            estimator="monte-carlo",
            question=Question(
                settings["command"],
                settings["gamma"],
                self.level,
                self.plan.steps,
                words if gain else None,
            ),
            settings=settings,
            warnings=warnings,
            value=value,
            baseline_value=rival,
            improvement=gain,
            runs=Runs(paired.episodes, played[0].steps, training_steps),
            reading=Reading(duration="duration" if getattr(self.model, "timed", False) else None),
            doubts=Doubts(objections=tuple(objections)),
        )

    def _player(self, policy: Any, fallback: Any, in_episodes: bool) -> Player:
        model = self.model
        if isinstance(model, SparseMDP):
            steps = self._steps_of(policy) or self._steps_of(fallback)
            return TablePlayer.of(
                model, complete_policy(model, policy, fallback, steps, "baseline")
            )
        assert self.layout is not None
        actor = actor_of(policy, fallback, self.layout, self.plan.steps)
        if isinstance(model, Simulator) and (
            model._vectorized or (in_episodes and fits_arrays(model))
        ):
            return ArrayPlayer(model, actor)
        return StepPlayer(model, actor, shared=self.executor is not None)

    def _steps_of(self, policy: Any) -> int | None:
        return self.plan.steps if depends_on_step(policy_in(policy)) else None

    def _doubts(self, paired: PairedPlay, scored: PlayScores) -> list[Caveat]:
        episodes, found = paired.episodes, []
        if episodes < FEW_EPISODES:
            message = (
                f"The intervals rest on {plural(episodes, 'episode')}, and hold only as the "
                f"episodes grow. Play {FEW_EPISODES} at least."
            )
            found.append(Caveat("few-episodes", message))
        if not (scored.value.influence.any() or scored.headline.influence.any()):
            message = (
                "Every episode gave the same result, so the intervals allow for no noise. That is "
                "right if nothing is random. An outcome that is too rare to have come in "
                f"{plural(episodes, 'episode')} is missed, and a step that seeds a generator of "
                "its own repeats one draw."
            )
            found.append(Caveat("no-noise", message))
        return found
