"""The learner for raw columns: a small tree on doubly robust advantages, pruned by pessimism."""
