"""Inference for a model or a simulator: error bars on Q*, and how hard it is to learn."""
