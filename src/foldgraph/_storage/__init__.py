"""How threads are stored: checkpoints as records of patches, in rows that are only added to."""
