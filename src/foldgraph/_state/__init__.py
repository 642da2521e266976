"""Schemas, the keys that they declare, views of those keys, and the folding of writes."""
