"""The signs that a run is too short, or that its intervals may not hold."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid, trapezoid

from qbound.core.errors import Caveat
from qbound.core.mdp import SparseMDP
from qbound.core.text import plural
from qbound.qstar.averaged_q import AveragedQ, burned, own_step_sizes
from qbound.qstar.bands import Bands
from qbound.qstar.evidence import RARE
from qbound.qstar.job import Goal, Job
from qbound.qstar.replicate import Replicate

FEW_SWEEPS = 100
FEWEST_REPEATS = 10  # sweeps, before their sameness is remarked on
START_SHARE = 0.1  # of the widest half-width, which the start from zero may take up
FEWEST_RENEWALS = 10  # how often the averaged iterates must forget their past
_RESUME = "Resume with a larger --max-samples (max_samples= in Python)"


def caveats(job: Job, replicate: Replicate, bands: Bands, finished: bool) -> tuple[Caveat, ...]:
    """The warnings on a replicate."""
    model, sweeps = job.sampler_of(replicate).model, replicate.run.sweeps
    found = list(_unmet(job.goal, replicate, bands, finished))
    certified = job.goal.settle and bands.settled.all()  # with few samples where few will do
    if sweeps < FEW_SWEEPS and not (certified and finished):
        message = (
            f"The intervals rest on {plural(sweeps, 'sweep')}, and hold only as the sweeps grow. "
            "Run several hundred at least."
        )
        found.append(Caveat("few-sweeps", message))
    if replicate.repeated is not None and sweeps >= FEWEST_REPEATS:
        message = (
            "Every pair gave the same result each time, so the intervals allow for no noise. If "
            "the simulator is deterministic, that is right. If it seeds a generator of its own, it "
            "repeats one draw and the answer is wrong: let it draw from its argument rng."
        )
        found.append(Caveat("no-noise", message))
    if (rare := bands.rare) and not certified:
        message = (
            f"The noise of {plural(len(rare), 'pair')}, such as {model.pairs.describe(rare[0])}, "
            f"comes mostly from outcomes seen under {RARE} times. Their intervals may be too "
            "narrow, and other outcomes may not have been seen at all. Run more sweeps."
        )
        found.append(Caveat("rare-outcomes", message))
    if not job.method.correction:
        found += _uncorrected(job.method, model.gamma, sweeps, bands)
    return (*found, *bands.caveats, *(model.caveats if isinstance(model, SparseMDP) else ()))


def _unmet(goal: Goal, replicate: Replicate, bands: Bands, finished: bool) -> Iterator[Caveat]:
    samples, precision = replicate.samples(), goal.precision
    if not finished:
        done = plural(samples, "sample") if goal.until else plural(replicate.run.sweeps, "sweep")
        yield Caveat("interrupted", f"The run stopped early, after {done}.")
    elif goal.settle and (unsettled := int((bands.chosen & ~bands.settled).sum())):
        yield Caveat(
            "precision-not-reached",
            f"At the cap of {goal.max_samples:,} samples the action is not settled in "
            f"{plural(unsettled, 'state')}. {_RESUME} or, as tied actions never part, with a "
            f"{'larger ' if precision else ''}precision.",
        )
    elif (
        not goal.settle and precision is not None and (widest := goal.half_width(bands)) > precision
    ):
        needed = samples * (widest / precision) * (widest / precision)
        about = f" About {needed:.2g} samples would reach it." if np.isfinite(needed) else ""
        which = "headline figure's" if goal.until else "widest"
        yield Caveat(
            "precision-not-reached",
            f"At the cap of {samples:,} samples the {which} half-width is "
            f"{widest:.3g}, above {precision:g}.{about} {_RESUME}.",
        )


def _uncorrected(method: AveragedQ, gamma: float, sweeps: int, bands: Bands) -> Iterator[Caveat]:
    left, renewals = _forgetting(method, gamma, sweeps)
    if renewals < FEWEST_RENEWALS or left * np.abs(bands.q).max() > START_SHARE * bands.widest:
        yield Caveat(
            "short-run",
            f"The run is too short for gamma {gamma:g}: the iterates forget their past too "
            "slowly, so the average is biased by its start and its intervals may miss. Run more "
            "sweeps, raise the burn-in, or turn the correction on.",
        )
    if not bands.settled[bands.chosen].all():
        yield Caveat(
            "close-actions",
            "In some states the best actions are close. Their maximum then biases the uncorrected "
            "average upwards, and its intervals may miss. Turn the correction on.",
        )
    if method.alpha == 1:
        yield Caveat(
            "linear-step",
            "With alpha=1 the average has about twice the efficient variance, and the theory of "
            "its intervals does not apply. Use an alpha below 1.",
        )
    elif method.step is not None and not 0.5 < (decay := _decay(method.step, sweeps)) < 0.95:
        yield Caveat(
            "step-out-of-range",
            f"Over the last half of the run the step falls like t^-{decay:z.2f}. The theory of the "
            "intervals needs a power between 0.5 and 1, so they may miss.",
        )


def _decay(step: Callable[[int], float], sweeps: int) -> float:
    """The α of the power t^−α that falls as the step does over the last half of the run."""
    times = max(1, sweeps // 2), max(2, sweeps)
    early, late = own_step_sizes(step, times)
    return float(np.log(early / late) / np.log(times[1] / times[0]))


@lru_cache(maxsize=256)
def _forgetting(method: AveragedQ, gamma: float, sweeps: int) -> tuple[float, float]:
    """The share of the first error that is left in the average, and the renewals in its window.

    An error shrinks by 1 − (1 − γ)η a sweep, so by a factor e in each renewal, a unit of Σ(1 − γ)η.
    """
    t = np.geomspace(1, sweeps + 1, 500)
    if method.step is None:
        steps = (1 + (1 - gamma) * t if method.rescaled else t) ** -method.alpha
    else:
        steps = own_step_sizes(method.step, t.clip(1, sweeps).round().astype(int).tolist())
    window = np.geomspace(burned(method, sweeps) + 1, sweeps + 1, 500)
    renewals = np.interp(window, t, (1 - gamma) * cumulative_trapezoid(steps, t, initial=0))
    left = gamma * trapezoid(np.exp(-renewals), window) / (window[-1] - window[0])
    return float(left), float(renewals[-1] - renewals[0])
