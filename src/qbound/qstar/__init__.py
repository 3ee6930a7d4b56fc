"""Q* with error bars, by averaged Q-learning (Li, Yang, Zhang and Jordan, 2021)."""
