"""From the forms in which users hold a model to the checked parts of an MDP."""
