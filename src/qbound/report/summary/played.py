"""What a policy does, where there is no log to set beside it."""

from qbound.core.text import plural
from qbound.policies.policy import Policy
from qbound.report.summary.decisions import KEEP, shown_rule, with_chance
from qbound.results.result import Result
from qbound.results.wording import TextTable, label, percent
from qbound.states.proposals import Proposals
from qbound.states.rules import Rules


def bare_rules(policy: Policy) -> TextTable:
    """A policy's rules, and nothing else."""
    rows = [
        [KEEP if action is None else with_chance(label(action), chance), shown_rule(policy, rule)]
        for rule, action, chance in policy.rules().iter_rows()
    ]
    return TextTable(["policy", "where"], rows, labels=1, remark=True)


def played_outline(result: Result) -> str:
    """What kind of policy was played."""
    policy = result.policy
    if isinstance(policy.encoder, Proposals):
        return f"The policy is {policy.encoder.title}."
    if policy.is_table:
        return f"The policy is a table of {plural(len(policy.pairs.states), 'state')}."
    return f"The policy has {plural(len(policy.pairs.states), 'rule')}."


def played_rules(result: Result) -> TextTable:
    """Its rules, if it has any, with their shares of the steps where those are known."""
    policy, shares = result.policy, result.runs.shares if result.runs else ()
    if not isinstance(policy.encoder, Rules):
        return TextTable([], [], labels=0)
    rules = bare_rules(policy)
    if not shares:
        return rules
    share = dict(zip(policy.pairs.states.text, shares, strict=True))
    rows = [
        [advice, percent(share[rule]), where]
        for (advice, where), rule in zip(rules.rows, policy.rules()["rule"], strict=True)
    ]
    return TextTable(["policy", "steps", "where"], rows, labels=1, remark=True)
