"""The folder that `foldgraph exec` puts on PYTHONPATH, which child processes inherit."""
