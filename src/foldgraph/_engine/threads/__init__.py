"""Stored threads: loading one, starting a run on it, recording the run, editing and reading it."""
