"""`python -m foldgraph`."""

from foldgraph._cli import main

main()
