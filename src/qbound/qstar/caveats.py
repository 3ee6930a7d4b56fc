"""The signs that a run's intervals may not hold."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid, trapezoid

from qbound.core.errors import Caveat
from qbound.core.text import plural
from qbound.planning.bellman import noise_variance
from qbound.qstar.averaged_q import AveragedQ, Run, burned
from qbound.qstar.bands import Bands
from qbound.qstar.job import Job
from qbound.qstar.outcome_counts import OutcomeCounts

FEW_SWEEPS = 100
RARE = 5  # an outcome seen less often says little about its chance
START_SHARE = 0.1  # of the widest half-width, which the start from zero may take up
FEWEST_RENEWALS = 10  # how often the averaged iterates must forget their past


def caveats(job: Job, run: Run, bands: Bands) -> tuple[Caveat, ...]:
    """The warnings on a run."""
    widest = bands.widest
    own = (
        _rare(job, run.counts, run.sweeps, bands)
        if run.counts
        else _uncorrected(job, run, bands, widest)
    )
    return (*_length(job, run.sweeps, widest), *own)


def _length(job: Job, sweeps: int, widest: float) -> Iterator[Caveat]:
    precision = job.precision
    if sweeps < job.most and (precision is None or widest > precision):
        yield Caveat("interrupted", f"The run stopped early, after {plural(sweeps, 'sweep')}.")
    elif precision is not None and widest > precision:
        needed = sweeps * len(job.pairs) * (widest / precision) * (widest / precision)
        about = f" About {needed:.2g} samples would reach it." if np.isfinite(needed) else ""
        yield Caveat(
            "precision-not-reached",
            f"At the cap of {sweeps * len(job.pairs):,} samples the widest half-width is "
            f"{widest:.3g}, above {precision:g}.{about} Resume with a larger max_samples.",
        )
    if sweeps < FEW_SWEEPS:
        yield Caveat(
            "few-sweeps",
            f"The intervals rest on {plural(sweeps, 'sweep')}, and hold only as the sweeps grow. "
            "Run several hundred at least.",
        )
    if widest == np.inf and job.gamma == 1:
        yield Caveat(
            "endless",
            "In the transitions sampled so far some episodes never end, so at gamma=1 nothing "
            "bounds their values. Run more sweeps, or give a gamma below 1.",
        )


def _rare(job: Job, counts: OutcomeCounts, sweeps: int, bands: Bands) -> Iterator[Caveat]:
    """Pairs that owe most of their noise to outcomes seen only a few times."""
    if bands.widest == np.inf:
        return
    counted, values = job.counted(counts, sweeps), job.pairs.total(bands.q * bands.chosen)
    miss = counts.largest_miss(counted, values)
    leans = (RARE - 0.5) * miss**2 > sweeps * noise_variance(counted, values)
    if len(pairs := np.flatnonzero(leans & (miss > 1e-9 * abs(bands.q)))):
        yield Caveat(
            "rare-outcomes",
            f"The noise of {plural(len(pairs), 'pair')}, such as {job.pairs.describe(pairs[0])}, "
            f"comes mostly from outcomes seen under {RARE} times. Their intervals may be too "
            "narrow, and other outcomes may not have been seen at all. Run more sweeps.",
        )


def _uncorrected(job: Job, run: Run, bands: Bands, widest: float) -> Iterator[Caveat]:
    left, renewals = _forgetting(job.method, job.gamma, run.sweeps)
    if renewals < FEWEST_RENEWALS or left * np.abs(bands.q).max() > START_SHARE * widest:
        yield Caveat(
            "short-run",
            f"The run is too short for gamma {job.gamma:g}: the iterates forget their past too "
            "slowly, so the average is biased by its start and its intervals may miss. Run more "
            "sweeps, raise burn_in, or use correction=True.",
        )
    if not bands.settled[bands.chosen].all():
        yield Caveat(
            "close-actions",
            "In some states the best actions are close. Their maximum then biases the uncorrected "
            "average upwards, and its intervals may miss. Use correction=True.",
        )
    if job.method.alpha == 1:
        yield Caveat(
            "linear-step",
            "With alpha=1 the average has about twice the efficient variance, and the theory of "
            "its intervals does not apply. Use an alpha below 1.",
        )


@lru_cache(maxsize=256)
def _forgetting(method: AveragedQ, gamma: float, sweeps: int) -> tuple[float, float]:
    """The share of the first error that is left in the average, and the renewals in its window.

    An error shrinks by 1 − (1 − γ)η a sweep, so by a factor e in each renewal, a unit of Σ(1 − γ)η.
    """
    t = np.geomspace(1, sweeps + 1, 500)
    steps = (1 + (1 - gamma) * t if method.rescaled else t) ** -method.alpha
    window = np.geomspace(burned(method, sweeps) + 1, sweeps + 1, 500)
    renewals = np.interp(window, t, (1 - gamma) * cumulative_trapezoid(steps, t, initial=0))
    left = gamma * trapezoid(np.exp(-renewals), window) / (window[-1] - window[0])
    return float(left), float(renewals[-1] - renewals[0])
