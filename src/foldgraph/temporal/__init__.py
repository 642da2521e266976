"""Runs on Temporal workers. Needs the `temporal` extra."""
