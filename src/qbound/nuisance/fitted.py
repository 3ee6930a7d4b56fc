"""A sample of a log, and the models that every question about it shares.

Practice's propensities and support are fitted once. The regressions of a reward are fitted for
those rows that may be seen: all of them for the test, and for a learner only those that teach it.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from qbound.core.arrays import Floats, Ints
from qbound.core.cases import Cases
from qbound.core.log import CaseLog
from qbound.core.progress import announce
from qbound.nuisance.behaviour import Behaviour, Practice
from qbound.nuisance.covariates import Covariates
from qbound.nuisance.folds import Folds
from qbound.nuisance.rewards import Effort, Rewards
from qbound.nuisance.rows import Reader, Rows
from qbound.nuisance.sites import SitePropensities, Sites
from qbound.nuisance.threads import single_threaded
from qbound.splits.split import Split


@dataclass(frozen=True, eq=False)
class Models:
    """What a worker needs to read any rows and to say what practice does there."""

    reader: Reader
    covariates: Covariates
    at_sites: SitePropensities | None
    folds: Folds
    behaviour: Behaviour

    def blocks(self, chunk: Cases, tested: bool) -> Iterator[Rows]:
        """The rows on one side of the split."""
        return map(self.completed, self.reader.blocks(chunk, tested))

    def completed(self, rows: Rows) -> Rows:
        """With what is known of their sites."""
        return self.at_sites(rows) if self.at_sites else rows


@dataclass(frozen=True, eq=False)
class Nuisances:
    """The models, and what they say of each row of the sample from outside its fold."""

    models: Models
    rows: Rows
    fold: Ints
    practice: Practice

    @classmethod
    def fit(
        cls, log: CaseLog, reader: Reader, randomized: bool, executor: Executor | None
    ) -> "Nuisances":
        """Rewards are read only to tell whether episodes can be adjusted for."""
        announce("Modelling current practice", 0, 1)
        rows, covariates, at_sites = reader.sample(log.parts, executor), reader.covariates, None
        grouped = log.clustered or (log.labelled and log.episodes < log.rows and not reader.gamma)
        with single_threaded():
            if sites := Sites.find(rows, covariates, grouped):
                at_sites = SitePropensities.of(sites, rows)
                covariates = replace(
                    covariates, site=sites.column, site_shares=len(at_sites.actions)
                )
                rows = at_sites(rows)
            folds = Folds.of(rows, 5 if len(rows) < 300 else 3 if len(rows) < 30_000 else 2)
            fold = folds(rows)
            behaviour, practice = Behaviour.fit(rows, covariates, fold, folds.count, randomized)
        announce("Modelling current practice", 1, 1)
        return cls(Models(reader, covariates, at_sites, folds, behaviour), rows, fold, practice)

    def again(self, log: CaseLog, split: Split, executor: Executor | None) -> "Nuisances":
        """The same models, for another reward of the log or for some of its rows."""
        own = self.models.reader
        reader = replace(own, log=replace(log, parts=()), split=split)
        if log.rows < own.log.rows:
            reader = replace(reader, shares=(own.shares[0], own.shares[0]))
        models = replace(self.models, reader=reader)
        rows = models.completed(reader.sample(log.parts, executor))
        if log.rows == own.log.rows:
            return replace(self, models=models, rows=rows)
        fold = models.folds(rows)
        with single_threaded():
            practice = models.behaviour(rows.x, fold)
        return Nuisances(models, rows, fold, practice)

    def rewards(self, rows: Rows, folds: Folds, effort: Effort) -> tuple[Rewards, Floats]:
        """The regressions of some rows' rewards, with what they say of those rows."""
        models = self.models
        sites = models.at_sites.shares.sites if models.at_sites else None
        return Rewards.fit(rows, models.covariates, folds(rows), folds.count, effort, sites)
