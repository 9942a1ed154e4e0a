"""Whole models, from a config to logits and tokens."""
