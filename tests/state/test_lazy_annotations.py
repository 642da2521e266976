"""The tests of postponed annotations, with the lazy ones of Python 3.14 in their place."""

import sys
from pathlib import Path

import pytest

if sys.version_info < (3, 14):
    pytest.skip("annotations are lazy since Python 3.14", allow_module_level=True)

postponed = Path(__file__).with_name("test_postponed_annotations.py")
source = postponed.read_text(encoding="utf-8").replace("from __future__ import annotations", "")
exec(compile(source, postponed, "exec"))
