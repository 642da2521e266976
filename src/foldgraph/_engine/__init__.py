"""Runs a compiled plan, one superstep after another. Start reading at `loop.py`.

The logic is written once, as coroutines that leave all waiting to a `Driver`. Under the sync
driver nothing ever suspends, so `finish` runs them as ordinary calls, with no event loop.
"""
