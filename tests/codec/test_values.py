import collections as c
import dataclasses
import datetime as dt
import enum
import gc
import ipaddress
import json
import os
import pathlib
import random
import re
import subprocess
import sys
import threading
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core import messages as lc
from langchain_core.documents import Document

from foldgraph._codec import decode, decode_plain, encode, seal, unseal
from foldgraph.checkpoint.serde import register_type
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from foldgraph.errors import CorruptDataError, UnknownClassError, UnstorableValueError
from foldgraph.types import Command, Interrupt, Overwrite, Send

T = TypeVar("T")
Colour = enum.StrEnum("Colour", "RED")
Access = enum.Flag("Access", "READ WRITE")


class Point(NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: Any


@dataclasses.dataclass
class Doubling:
    n: int

    def __post_init__(self):
        self.n *= 2
        self.note = "kept"


class Page(pydantic.BaseModel, Generic[T], extra="allow"):
    item: T
    size: int = 1
    _seen: list = pydantic.PrivateAttr(default_factory=list)


class Labels(dict):
    pass


class Ordered(c.OrderedDict):
    pass


VALUES = [
    *[(1, ()), {1, "a", (2,)}, frozenset({frozenset({(1,)})}), {(1, 2): "a"}, -(2**200)],
    *["\0\ud83d", c.deque([1], 3), c.Counter("aab"), c.OrderedDict(b=1, a=2), 1j, range(3)],
    *[c.defaultdict(list, a=[1]), types.SimpleNamespace(a=1), Labels(a=1), Ordered(a=1)],
    *[Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), pathlib.Path("a/b"), re.compile("a", 2)],
    *[ipaddress.ip_network("10.0.0.0/8"), dt.date.min, dt.timedelta(-1, 2, 3)],
    dt.datetime(2025, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "X")),
    *[Colour.RED, Access.READ | Access.WRITE, Point(1), Frozen((1,)), Doubling(1)],
    *[Page[int](item=1, more=2), Page(item=Page(item=1)), pydantic.RootModel[list[int]]([1])],
    *[pydantic.SecretStr("s"), pydantic.HttpUrl("https://example.com/a"), np.float32(1.5)],
    *[lc.HumanMessage("a", id="1"), lc.SystemMessage("a", other=1), lc.AIMessageChunk("a")],
    lc.AIMessage("a", tool_calls=[{"name": "f", "args": {"x": (1,)}, "id": "c"}]),
    *[lc.ToolMessage("a", tool_call_id="c"), lc.HumanMessage("a").text, Document("a")],
    *[Send("a", 1, timeout=2), Command(resume=None), Command(goto="a"), Interrupt(1), Overwrite(1)],
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_value_comes_back(value):
    blob = encode(value)
    back = decode(blob)
    assert (type(back), back, encode(back)) == (type(value), value, blob)
    assert isinstance(value, set) or repr(back) == repr(value)
    assert json.dumps(decode_plain(blob), allow_nan=False, ensure_ascii=False).encode()


@pytest.mark.parametrize("dtype", [">i2", "f8", "U2", "M8[s]", [("a", "i1"), ("b", "f4", (2,))]])
def test_array_comes_back_writable(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype).T
    back = decode(encode(array))
    assert back.dtype == array.dtype and np.array_equal(back, array) and back.flags.writeable


keys = st.recursive(
    st.none() | st.integers() | st.text() | st.binary() | st.datetimes() | st.floats(-9, 9),
    lambda inner: st.tuples(inner) | st.frozensets(inner, max_size=3) | st.builds(Frozen, inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.recursive(keys, lambda v: st.lists(v) | st.dictionaries(keys, v), max_leaves=8))
def test_any_value_is_stable(value):
    blob = encode(value)
    assert decode(blob) == value and encode(decode(blob)) == blob
    assert encode([value, 1])[1:].startswith(blob)


def test_the_format_is_fixed():
    assert encode({"a": (1, {3, 2})}).hex() == "81a16193c700010192c70002920203"
    message = b"\x99\xc7\x00\x40\x00\x21\xa2hi\x80\x80\xa5human\xc0\xa11"
    assert encode(lc.HumanMessage("hi", id="1")) == message
    assert decode_plain(message)["content"] == "hi"
    assert b"foldgraph.types:Send" in encode(Send("a", 1))


def test_sets_have_the_same_bytes_in_another_process_that_imports_nothing_optional():
    code = (
        "import sys; from foldgraph._codec import encode; print(encode(set('abcdef')).hex());"
        "assert not {'numpy', 'pydantic', 'langchain_core', 'decimal'} & set(sys.modules)"
    )
    env = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == encode(set("abcdef")).hex()


def test_damage_is_a_clear_error():
    rng = random.Random(0)
    for value in VALUES * 10:
        blob = bytearray(sealed := seal(encode(value)))
        blob[rng.randrange(len(blob))] ^= rng.randrange(1, 256)
        with pytest.raises(CorruptDataError):
            unseal(bytes(blob))
        for read in (decode, decode_plain):
            with pytest.raises(CorruptDataError):
                read(sealed[:-5])
    for blob in (b"\xc7\x00\x01", b"\x91\xc7\x00\x7f", b"\x91" * 5000):
        with pytest.raises(CorruptDataError, match="'cart'"):
            decode(blob, "cart")


@pytest.mark.parametrize("bad", [threading.Lock(), c.defaultdict(lambda: 1), np.array([None]), int])
def test_refusal_names_the_path(bad):
    with pytest.raises(UnstorableValueError, match=r"cart\[1\]\.item\['k'\] is of type"):
        encode([1, Frozen({"k": bad})], "cart")


@pytest.mark.parametrize(
    ("wrap", "fit"), [(lambda v: [v], 200), (Frozen, 100), (lambda v: frozenset({v, 1}), 100)]
)
def test_nesting_limit(wrap, fit):
    value = 0
    for _ in range(fit):
        value = wrap(value)
    blob = encode(value)
    assert encode(decode(blob)) == blob and decode_plain(blob)
    with pytest.raises(UnstorableValueError, match="200 levels"):
        encode(wrap(value))


@pytest.mark.parametrize(("lists", "told"), [(1, "refers back"), (900, "200 levels")])
def test_cycle_through_a_set(lists, told):
    node = dataclasses.make_dataclass("Node", ["next"], eq=False)(None)
    node.next = {node}
    for _ in range(lists):
        node.next = [node.next]
    with pytest.raises(UnstorableValueError, match=told):
        encode(node)


@pytest.mark.parametrize("kind", [dataclasses.dataclass, pydantic.BaseModel])
def test_changed_class(kind, monkeypatch):
    module = types.ModuleType("shop")
    monkeypatch.setitem(sys.modules, "shop", module)

    def define(*names, **defaults):
        body = {"__annotations__": dict.fromkeys([*names, *defaults], int), "__module__": "shop"}
        body |= defaults
        is_model = isinstance(kind, type)
        module.Order = type("Order", (kind,), body) if is_model else kind(type("Order", (), body))
        return module.Order

    blob = encode(define("a")(a=1))
    assert define("a", b=2)(a=1) == decode(blob)
    for names, told in [("ab", "required field 'b'"), ("b", "'a', which the class no longer")]:
        define(*names)
        with pytest.raises(UnknownClassError, match=told):
            decode(blob)
    module.Order = subprocess.Popen
    with pytest.raises(UnknownClassError, match="is not one now"):
        decode(blob)
    del module.Order
    with pytest.raises(UnknownClassError, match=r"'cart'.*'shop:Order'"):
        decode(blob, "cart")
    assert decode_plain(blob) == {"__class__": "shop:Order", "a": 1}


def test_registered_type_and_its_former_name():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    register_type(
        Money, encode=lambda m: encode(m.cents), decode=lambda b: Money(decode(b)), formerly="old"
    )
    serde = JsonPlusSerializer()
    assert serde.loads_typed(serde.dumps_typed([Money(5)]))[0].cents == 5
    assert decode(b"\x93\xc7\x00\x36\xa3old\xc4\x01\x07").cents == 7
    with pytest.raises(ValueError, match="pickle"):
        JsonPlusSerializer(pickle_fallback=True)


def test_ctrl_c_in_the_middle_of_a_value_is_not_lost():
    class Slow:
        pass

    interrupts = [KeyboardInterrupt()]

    def once(value):
        if interrupts:
            raise interrupts.pop()

    register_type(Slow, encode=once, decode=lambda _: Slow())
    with pytest.raises(KeyboardInterrupt):
        encode([1, Slow()])


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_reading_a_long_value_leaves_the_collector_as_it_was(switch):
    value = [{"number": number} for number in range(2000)]
    try:
        switch()
        assert decode(encode(value)) == value
        assert gc.isenabled() is (switch is gc.enable)
    finally:
        gc.enable()
