"""Found as `langgraph` under `foldgraph exec`. It gives way to the stand-in of that name."""

import importlib
import sys

from foldgraph.compat import install

del sys.modules[__name__]
install()
importlib.import_module(__name__)
