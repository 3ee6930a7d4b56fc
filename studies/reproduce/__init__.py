"""Seeded studies of the two papers' claims, through qbound's public interface alone.

A is Li, Yang, Zhang and Jordan, "Polyak-Ruppert Averaged Q-Learning is Statistically Efficient"
(2021). P is Yan, Li, Chen and Fan, "The Efficacy of Pessimism in Asynchronous Q-Learning" (2023).

A study is a module with `run(quick) -> Findings`, listed in `__main__`.
"""
