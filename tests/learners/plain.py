"""Algorithms 1 to 4 of Yan, Li, Chen and Fan, in plain Python and the paper's own symbols.

A transition is (s, a, r, s′), with s′ None at an ending. Each returns Q in reward units, and the
policy.
"""

from collections import defaultdict
from math import ceil, floor, log, sqrt


class Problem:
    def __init__(self, transitions, gamma, delta=0.05):
        rewards = [r for _, _, r, _ in transitions]
        self.lo, self.hi = min(0, *rewards), max(0, *rewards)
        states = {s for s, *_ in transitions} | {t for *_, t in transitions if t is not None}
        self.gamma = gamma
        self.iota = log(len(states) * len(transitions) / delta)
        self.h = ceil(4 * self.iota / (1 - gamma))
        self.rows = [(s, a, (r - self.lo) / (self.hi - self.lo), t) for s, a, r, t in transitions]

    def zero_values(self):
        return defaultdict(float, {None: -self.lo / (self.hi - self.lo) / (1 - self.gamma)})

    def answer(self, q, raised):
        best = {}
        for s, a in sorted(q, key=q.get):
            best[s] = a
        scale, shift = self.hi - self.lo, self.lo / (1 - self.gamma)
        return {pair: value * scale + shift for pair, value in q.items()}, best | raised


def algorithm_1(transitions, gamma, c_b):
    p = Problem(transitions, gamma)
    q, n, v, raised = defaultdict(float), defaultdict(int), p.zero_values(), {}
    for s, a, r, t in p.rows:
        n[s, a] += 1
        eta = (p.h + 1) / (p.h + n[s, a])
        b = c_b * sqrt(p.h * p.iota / (n[s, a] * (1 - gamma) ** 2))
        q[s, a] = (1 - eta) * q[s, a] + eta * (r + gamma * v[t] - b)
        raise_value(q, v, raised, s)
    return p.answer(q, raised)


def raise_value(q, v, raised, state):
    value, action = max((value, a) for (s, a), value in q.items() if s == state)
    if value > v[state]:
        v[state], raised[state] = value, action


def algorithm_2(transitions, gamma, c_b):
    p = Problem(transitions, gamma)
    rows, reference = iter(p.rows), p.zero_values()
    for k in range(1, floor(log(3 * len(transitions) / 4, 4)) + 1):
        mu, b = algorithm_3(p, [next(rows) for _ in range(4 ** (k - 1))], reference, c_b)
        epoch = [next(rows) for _ in range(3 * 4 ** (k - 1))]
        q, reference, raised = algorithm_4(p, epoch, reference, mu, b, c_b)
    return p.answer(q, raised)


def algorithm_3(p, rows, reference, c_b):
    n, mu, sigma = defaultdict(int), defaultdict(float), defaultdict(float)
    for s, a, _, t in rows:
        n[s, a] += 1
        mu[s, a] = ((n[s, a] - 1) * mu[s, a] + reference[t]) / n[s, a]
        sigma[s, a] = ((n[s, a] - 1) * sigma[s, a] + reference[t] ** 2) / n[s, a]
    b = {}
    for pair, count in n.items():
        spread = sqrt(max(sigma[pair] - mu[pair] ** 2, 0) * p.iota / count)
        rest = p.iota**0.75 / count**0.75 + p.iota / count
        b[pair] = c_b * (spread + rest / (1 - p.gamma))
    return mu, b


def algorithm_4(p, rows, reference, mu_ref, b_ref, c_b):
    q, mu, sigma, sd = (defaultdict(float) for _ in range(4))
    n, v, raised = defaultdict(int), p.zero_values(), {}
    for s, a, r, t in rows:
        if (s, a) not in b_ref:
            continue
        n[s, a] += 1
        count, previous = n[s, a], sd[s, a]
        eta = (p.h + 1) / (p.h + count)
        mu[s, a] = (1 - eta) * mu[s, a] + eta * (v[t] - reference[t])
        sigma[s, a] = (1 - eta) * sigma[s, a] + eta * (v[t] - reference[t]) ** 2
        sd[s, a] = sqrt(max(sigma[s, a] - mu[s, a] ** 2, 0))
        b_adv = c_b * (
            sqrt(p.h * p.iota / count) * (sd[s, a] - (1 - eta) * previous) / eta
            + p.h**0.75 * p.iota**0.75 / (count**0.75 * (1 - p.gamma))
            + p.h * p.iota / (count * (1 - p.gamma))
        )
        target = r + p.gamma * (v[t] - reference[t] + mu_ref[s, a]) - b_ref[s, a] - b_adv
        q[s, a] = (1 - eta) * q[s, a] + eta * target
        raise_value(q, v, raised, s)
    return q, v, raised
