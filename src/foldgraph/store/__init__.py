"""Long-term memory that threads share. See `store.memory`, `store.sqlite` and `store.postgres`."""
