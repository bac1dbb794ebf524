"""Accuracy, the papers' experiments and very large inputs, each a command of its own."""
