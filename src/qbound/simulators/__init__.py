"""Drawing samples from a model or from a user's function."""
