"""Carrying out one task: calling its node, reading what it returned, and asking its routers."""
