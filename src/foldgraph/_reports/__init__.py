"""Results as lines of text, for a terminal, a failing test or a notebook."""
