"""Belief propagation in PyTorch. Only `solver` can be imported without it."""
