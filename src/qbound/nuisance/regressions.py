"""Kinds of regression, for the behaviour policy μ(a | H) and for the mean reward r(H, a).

A doubly robust estimate is off by the product of the two errors. Models of one kind err in the same
places, so their product does not vanish. `behaviour` and `rewards` weigh unlike kinds against each
other: splines, boosted trees, a small network, and counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

from qbound.core.arrays import Floats, Ints, Mask, ratio, sum_by, taken
from qbound.nuisance.bases import Splines
from qbound.nuisance.patterns import Patterns, discrete
from qbound.nuisance.threads import scikit_learn

FEWEST_ROWS = 8  # for a regression to be more than a mean
FLEXIBLE_ROWS = 200  # for trees or a network
COMMON_ACTIONS = 8  # so many guide the choice of a basis
NEWTON_TERMS = 500  # times the labels; a logistic regression with more does without its Hessian
NETWORK_STEPS, NETWORK_BATCH = 160, 256  # of gradient descent, whatever the number of rows
DECAY = 0.5  # the prior precision of a network's weight, for each input; 16 more stand for a layer
FAINT = 0.5  # to a network, the columns that seem not to matter together vary as so many that do
# Trees cut so many categories into sets. Fewer are cut as numbers, which reaches any set in a few
# cuts and is much quicker, and the most is scikit-learn's limit.
TREE_CATEGORIES = range(7, 256)
PRIOR_ROWS = 0.5 * 4.0 ** np.arange(6)  # the weights that a count may give to its regression


class Inputs(NamedTuple):
    """Some cases, as each kind takes them."""

    linear: Floats
    splines: Floats  # the first is a constant
    columns: Floats  # for trees
    pattern: Ints
    weight: Floats  # each one's sampling weight, with a mean of 1

    def some(self, rows: Mask) -> "Inputs":
        """Those cases."""
        return Inputs._make(each[rows] for each in self)


@dataclass(frozen=True, eq=False)
class Encoding:
    """The way from cases to `Inputs`, which all the folds share.

    Trees are given the columns that matter, and the screened products: a tree grows one cut at a
    time, so it cannot find two columns that matter only together. The network can, so it is given
    the other columns too, but faintly.
    """

    splines: Splines
    columns: Ints  # those of the trees
    categorical: Mask  # of the trees' columns
    patterns: Patterns | None

    @classmethod
    def of(cls, x: Floats, levels: Ints, splines: Splines, clocks: Sequence[int]) -> "Encoding":
        """Patterns are of the discrete columns that matter, apart from the `clocks`."""
        varying = np.flatnonzero((np.fmin.reduce(x) < np.fmax.reduce(x)) & (levels >= 0))
        columns = np.intersect1d(varying, [*splines.columns, *clocks]).astype(np.int64)
        categorical = np.isin(levels[columns], TREE_CATEGORIES)
        counted = discrete(x, levels, np.setdiff1d(splines.columns, clocks))
        patterns = Patterns.of(x, levels, counted) if len(counted) > 1 else None
        return cls(splines, columns, np.pad(categorical, (0, splines.products.shape[1])), patterns)

    def __call__(self, x: Floats) -> Inputs:
        z, kept = self.splines.linear(x), self.splines.kept
        return Inputs(
            z * np.where(kept, 1, np.sqrt(FAINT / max(int((~kept).sum()), 5))),
            np.hstack([np.ones((len(x), 1)), self.splines.of_linear(z)]),
            np.hstack([x[:, self.columns], self.splines.paired(z)]),
            self.patterns(x) if self.patterns else np.zeros(len(x), np.int64),
            np.ones(len(x)),
        )


class Regression(Protocol):
    """A fitted model of one kind."""

    def __call__(self, inputs: Inputs) -> Floats:
        """Cases × actions."""


def logistic(features: Floats, label: Ints, labels: int, weight: Floats | None = None) -> Floats:
    """Features × labels: the slopes of each label's log chance. The first feature is a constant."""
    rows = np.bincount(label, weight, labels)
    slopes = np.zeros((features.shape[1], labels))
    slopes[0] = np.log((rows + 0.01) / (rows.sum() + 1))
    if len(label) >= FEWEST_ROWS and (seen := np.count_nonzero(rows)) > 1 and len(slopes) > 1:
        small = features.shape[1] * (seen - 1) ** 2 <= NEWTON_TERMS
        solver = "newton-cholesky" if small else "lbfgs"
        with scikit_learn():
            model = LogisticRegression(C=0.3, solver=solver, tol=1e-3).fit(features, label, weight)
        found = model.coef_.T.copy()
        found[0] += model.intercept_
        slopes[:, rows > 0] = found * [-0.5, 0.5] if seen == 2 else found
    return slopes


def ridge(
    features: Floats, target: Floats, penalties: tuple[float, ...], weight: Floats | None = None
) -> Floats:
    """The slopes under the penalty with the least generalised cross-validation error.

    The first feature is a constant. One Gram matrix serves every penalty, which makes this several
    times quicker than scikit-learn's `RidgeCV` on tall matrices.
    """
    rows, slopes = len(target), np.zeros(features.shape[1])
    weight = np.ones(rows) if weight is None else weight
    slopes[0] = level = weight @ target / (total := weight.sum() or 1)
    if rows < FEWEST_ROWS or np.ptp(target) == 0:
        return slopes
    mean, root = weight @ features / total, np.sqrt(weight)
    features, centred = features * root[:, None], (target - level) * root
    size, axes = np.linalg.eigh(features.T @ features - total * np.outer(mean, mean))
    size, moment = size.clip(0), centred @ features @ axes
    shrunk = 1 / (size + np.array(penalties)[:, None])
    squares = centred @ centred - (shrunk * (2 - size * shrunk)) @ moment**2
    best = np.argmin(squares / np.maximum(rows - 1 - shrunk @ size, 1e-9) ** 2)
    found = axes @ (shrunk[best] * moment)
    return np.append(level - mean[1:] @ found[1:], found[1:])


def indicators(action: Ints) -> Floats:
    """Rows × the commonest actions."""
    common = np.argsort(-np.bincount(action), kind="stable")[:COMMON_ACTIONS]
    return np.equal.outer(action, common).astype(np.float64)


def _by_action(
    features: Floats, action: Ints, actions: int, reward: Floats, weight: Floats
) -> Floats:
    """Features × actions: one surface for all actions, and then each one's departure from it."""
    both = np.hstack([features, 10 * indicators(action)])
    common = ridge(both, reward, (1, 10, 100, 1e3, 1e5), weight)[: features.shape[1]]
    rest = reward - features @ common
    common[0] += (level := weight @ rest / (weight.sum() or 1))  # an action without rows keeps it
    own = [
        ridge(features[rows], rest[rows] - level, (10, 100, 1e3, 1e4, 1e6), weight[rows])
        for rows in (action == each for each in range(actions))
    ]
    return np.transpose(common + own)


@dataclass(frozen=True, eq=False)
class SplineActions:
    """Logistic regression on the splines."""

    slopes: Floats

    @classmethod
    def fit(cls, inputs: Inputs, action: Ints, actions: int) -> "SplineActions":
        """To those rows."""
        return cls(logistic(inputs.splines, action, actions, inputs.weight))

    def __call__(self, inputs: Inputs) -> Floats:
        return softmax(inputs.splines @ self.slopes, axis=1)


@dataclass(frozen=True, eq=False)
class SplineRewards:
    """Ridge regression on the splines."""

    slopes: Floats

    @classmethod
    def fit(cls, inputs: Inputs, action: Ints, actions: int, reward: Floats) -> "SplineRewards":
        """To those rows."""
        return cls(_by_action(inputs.splines, action, actions, reward, inputs.weight))

    def __call__(self, inputs: Inputs) -> Floats:
        return inputs.splines @ self.slopes


@dataclass(frozen=True, eq=False)
class NetworkRewards:
    """Ridge regression on the units of a network that predicts both the reward and the action."""

    layers: list[tuple[Floats, Floats]]
    slopes: Floats

    @classmethod
    def fit(cls, inputs: Inputs, action: Ints, actions: int, reward: Floats) -> "NetworkRewards":
        """All the passes over the rows are one call, in an order that is shuffled once."""
        acted, batch = indicators(action), min(NETWORK_BATCH, len(action))
        standard = ratio(reward - reward.mean(), reward.std(keepdims=True))
        targets = np.column_stack([standard, 1.4 * (acted - acted.mean(axis=0))])
        order = np.random.default_rng(0).permutation(len(action))
        order = np.resize(order, min(NETWORK_STEPS * batch, 60 * len(action)))
        model = MLPRegressor(
            hidden_layer_sizes=(32, 16),
            alpha=DECAY * batch * (16 + inputs.linear.var(axis=0).sum()) / len(action),
            batch_size=batch,
            learning_rate_init=0.03,
            shuffle=False,
            random_state=0,
        )
        with scikit_learn():
            model.partial_fit(
                *(each.astype(np.float32)[order] for each in (inputs.linear, targets))
            )
        if not model.n_iter_:  # scikit-learn swallows Ctrl-C, and returns a half-trained network
            raise KeyboardInterrupt
        layers = list(zip(model.coefs_[:-1], model.intercepts_, strict=False))
        return cls(
            layers, _by_action(_units(layers, inputs), action, actions, reward, inputs.weight)
        )

    def __call__(self, inputs: Inputs) -> Floats:
        return _units(self.layers, inputs) @ self.slopes


def _units(layers: Sequence[tuple[Floats, Floats]], inputs: Inputs) -> Floats:
    units = [inputs.linear]
    for weights, offsets in layers:
        units.append(np.maximum(units[-1] @ weights + offsets, 0))
    return np.hstack([inputs.splines[:, :1], units[0], *(2 * hidden for hidden in units[1:])])


def _boosted(
    kind: Any, x: Floats, target: Floats | Ints, weight: Floats, categorical: Mask, rounds: int
) -> Any:
    model = kind(
        max_iter=rounds,
        categorical_features=categorical if categorical.any() else None,
        learning_rate=min(9 / rounds, 0.3),
        max_leaf_nodes=12,
        min_samples_leaf=30,
        l2_regularization=5.0,
        max_bins=255 if categorical.any() else 63,
        early_stopping=False,
        random_state=0,
    )
    with scikit_learn():  # which cannot bin a column that is all empty
        x = np.where(np.isnan(x).all(axis=0), 0, x)
        return model.fit(x, target, weight if np.ptp(weight) else None)  # equal ones are quicker


@dataclass(frozen=True, eq=False)
class TreeActions:
    """Histogram gradient boosting."""

    model: Any  # None where one action is all that was seen
    shares: Floats

    @classmethod
    def fit(cls, inputs: Inputs, action: Ints, actions: int, categorical: Mask) -> "TreeActions":
        """A classifier grows a tree for each action in a round, so many get fewer rounds."""
        rows, model = np.bincount(action, inputs.weight, actions), None
        if (seen := int(np.count_nonzero(rows))) > 1:
            kind, rounds = HistGradientBoostingClassifier, max(40 // seen, 2)
            model = _boosted(kind, inputs.columns, action, inputs.weight, categorical, rounds)
        return cls(model, (rows + 0.01) / (rows.sum() + 1))

    def __call__(self, inputs: Inputs) -> Floats:
        chances = np.tile(self.shares, (len(inputs.columns), 1))
        if self.model is not None:
            with scikit_learn():
                chances[:, self.model.classes_] = self.model.predict_proba(inputs.columns)
        return chances


@dataclass(frozen=True, eq=False)
class TreeRewards:
    """Histogram gradient boosting, with two more columns: the splines' score, and the action.

    A tree cannot add up many columns, but it can cut their sum.
    """

    model: Any
    actions: int
    scale: float
    score: Floats  # a slope for each of the splines

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        action: Ints,
        actions: int,
        reward: Floats,
        categorical: Mask,
        rounds: int,
        score: Floats,
    ) -> "TreeRewards":
        """To those rows."""
        x = np.column_stack([inputs.columns, inputs.splines @ score, action])
        scale = float(reward.std()) or 1.0
        categorical = np.append(categorical, [False, actions in TREE_CATEGORIES])
        model = _boosted(
            HistGradientBoostingRegressor, x, reward / scale, inputs.weight, categorical, rounds
        )
        return cls(model, actions, scale, score)

    def __call__(self, inputs: Inputs) -> Floats:
        x = np.column_stack([inputs.columns, inputs.splines @ self.score])
        x = np.pad(x, [(0, 0), (0, 1)])
        rewards = np.empty((len(x), self.actions))
        for action in range(self.actions):
            x[:, -1] = action
            with scikit_learn():
                rewards[:, action] = self.scale * self.model.predict(x)
        return rewards


@dataclass(frozen=True, eq=False)
class CountedActions:
    """Each pattern's shares of the actions, drawn toward a regression while its rows are few."""

    prior: Regression
    rows: Floats  # patterns × actions
    prior_rows: float

    @classmethod
    def fit(cls, inputs: Inputs, action: Ints, prior: Regression, size: int) -> "CountedActions":
        """The regression weighs as many rows as best predict each row from the others."""
        expected, pattern, weight = prior(inputs), inputs.pattern, inputs.weight
        rows = _by_pattern(pattern, action, weight, (size, expected.shape[1]))
        alike, others = (
            (each - weight).clip(0) for each in (rows[pattern, action], rows.sum(axis=1)[pattern])
        )
        chance = (alike + PRIOR_ROWS[:, None] * taken(expected, action)) / (
            others + PRIOR_ROWS[:, None]
        )
        return cls(prior, rows, PRIOR_ROWS[(np.log(chance) @ weight).argmax()])

    def __call__(self, inputs: Inputs) -> Floats:
        rows = self.rows[inputs.pattern] + self.prior_rows * self.prior(inputs)
        return ratio(rows, rows.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class CountedRewards:
    """The mean reward of each pattern and action, drawn likewise."""

    prior: Regression
    shifts: Floats  # patterns × actions

    @classmethod
    def fit(
        cls, inputs: Inputs, action: Ints, reward: Floats, prior: Regression, size: int
    ) -> "CountedRewards":
        """As for the actions."""
        expected, at = prior(inputs), (inputs.pattern, action)
        miss, shape = reward - taken(expected, action), (size, expected.shape[1])
        weight = inputs.weight
        rows, sums = (_by_pattern(*at, each, shape) for each in (weight, weight * miss))
        others = (rows[at] - weight).clip(0) + PRIOR_ROWS[:, None]
        left_out = (rows[at] > 0) * (sums[at] - weight * miss) / others
        prior_rows = PRIOR_ROWS[(np.square(miss - left_out) @ weight).argmin()]
        return cls(prior, sums / (rows + prior_rows))

    def __call__(self, inputs: Inputs) -> Floats:
        return self.prior(inputs) + self.shifts[inputs.pattern]


def _by_pattern(pattern: Ints, action: Ints, values: Floats, shape: tuple[int, int]) -> Floats:
    """Patterns × actions: sums, with none for the last pattern, which is all the rare ones."""
    sums = sum_by(pattern * shape[1] + action, values, shape[0] * shape[1]).reshape(shape)
    sums[-1] = 0
    return sums
