"""A compiled graph's nodes and edges, and pictures of them."""
