"""Synchronous Q-learning with Polyak-Ruppert averaging (Li, Yang, Zhang and Jordan, 2021)."""

from qbound.learners.averaged_q.settings import AveragedQ

__all__ = ["AveragedQ"]
