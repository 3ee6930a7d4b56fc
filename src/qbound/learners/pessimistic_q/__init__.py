"""Yan, Li, Chen and Fan, "The Efficacy of Pessimism in Asynchronous Q-Learning" (2023)."""
