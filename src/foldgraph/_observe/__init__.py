"""The listeners of a run: streams, warnings and strict mode. They change no result."""
