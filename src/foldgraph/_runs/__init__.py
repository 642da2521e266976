"""Stored runs: accepting them, executing them, and carrying their events to any reader.

The server and the Temporal workers share all of this. They differ only in their `Runner`.
"""
