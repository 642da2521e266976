"""Stored runs: keeping them, executing them, and carrying their events to any reader.

Servers and Temporal workers share all of this, and differ only in their `Runner`. Nothing here
knows who is asking: that is for `_service`, the layer above.
"""
