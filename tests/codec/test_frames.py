"""pandas objects as stored values."""

import datetime as dt
import json
import threading
from decimal import Decimal
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import pytz

from foldgraph import analysis
from foldgraph._codec import decode, decode_plain, encode
from foldgraph._codec.wire import MARKS, Tag
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import CorruptDataError, UnstorableValueError
from foldgraph.types import Command, interrupt
from tests.support import chain, raises

OSLO = ZoneInfo("Europe/Oslo")
# Two of these are the same time on the clock, as summer time ends.
NIGHT = pd.date_range("2020-10-25 00:30", periods=3, freq="h", tz="UTC").tz_convert(OSLO)


def arrow(values, kind):
    return pd.Series(values, dtype=pd.ArrowDtype(kind))


COLUMNS = {
    "int": pd.Series([1, -2, 3], dtype="int16"),
    "float": pd.Series([0.5, np.nan, -np.inf]),
    "bool": pd.Series([True, False, True]),
    "complex": pd.Series([1j, 2, 3]),
    "text": pd.Series(["é", None, ""]),
    "text as objects": pd.Series(["a", "b", None], dtype=object),
    "python string": pd.Series(["a", None, "c"], dtype="string[python]"),
    "arrow string": pd.Series(["a", None, "c"], dtype="string[pyarrow]"),
    "lists": pd.Series([[1, 2], [3, 4], [5, 6]]),
    "mixed": pd.Series([{"a": (1,)}, Decimal("1.10"), pd.NA]),
    "datetimes as objects": pd.Series([dt.datetime(2020, 1, n) for n in (1, 2, 3)], dtype=object),
    "nullable int": pd.Series([2**62 + 1, None, 3], dtype="Int64"),
    "nullable float": pd.Series([0.5, None, 3], dtype="Float32"),
    "nullable bool": pd.Series([True, None, False], dtype="boolean"),
    "category": pd.Series(pd.Categorical(["b", None, "a"], ["b", "a", "unused"], ordered=True)),
    "bins": pd.cut(pd.Series([1, 5, 9]), 2),
    "datetime": pd.Series(np.array(["2020-01-01", "NaT", "1500-01-01"], "datetime64[s]")),
    "zoned": pd.Series(NIGHT),
    "pytz": pd.Series(NIGHT.tz_convert(pytz.timezone("Asia/Tokyo"))),
    "timedelta": pd.Series(pd.to_timedelta([1, None, 3], unit="ms")),
    "period": pd.Series(["2020-01", None, "2020-03"], dtype="period[M]"),
    "interval": pd.Series(pd.interval_range(0, 3, closed="left")),
    "sparse": pd.Series(pd.arrays.SparseArray([0, 7, 0])),
    "sparse floats": pd.Series(pd.arrays.SparseArray([np.nan, 7, np.nan])),
    "sparse with gaps": pd.Series([np.nan, 7, 1], dtype=pd.SparseDtype(int, np.nan)),
    "arrow int": arrow([1, None, 3], pa.int32()),
    "arrow bool": arrow([True, None, False], pa.bool_()),
    "arrow text": arrow(["a", None, "ccc"], pa.string()),
    "arrow lists": arrow([[1], None, [2, None]], pa.list_(pa.int8())),
    "arrow records": arrow([{"a": 1}, None, {"a": None}], pa.struct({"a": pa.int8()})),
    "arrow dictionary": arrow(["a", "b", "a"], pa.dictionary(pa.int8(), pa.string())),
}
each_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


def round_trip(value):
    blob = encode(value)
    loaded = decode(blob)
    assert type(loaded) is type(value)
    assert encode(loaded) == blob
    json.dumps(decode_plain(blob), allow_nan=False)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, value, check_index_type=True, check_column_type=True)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(loaded, value, check_index_type=True, check_exact=True)
    elif isinstance(value, pd.Index):
        pd.testing.assert_index_equal(loaded, value, exact=True)
        assert getattr(loaded, "freq", None) == getattr(value, "freq", None)
    return loaded


@each_column
def test_a_column_comes_back_with_its_dtype_and_can_be_edited(column):
    for part in (column, column[:0], column[::-1], column.to_frame(), pd.Index(column)):
        round_trip(part)
    loaded = round_trip(column.rename(("a", 1)))
    assert list(map(type, loaded)) == list(map(type, column))
    if not isinstance(column.dtype, pd.SparseDtype):
        loaded.array[:1] = loaded.array[2:]
        frame = round_trip(column.to_frame("a"))
        frame.loc[:0, "a"] = frame.loc[:0, "a"]


@each_column
def test_equal_columns_give_equal_bytes_however_they_were_made(column):
    joined = pd.concat([column[:1], column[1:]], ignore_index=True)
    cut = pd.concat([column, column, column], ignore_index=True)[3:6].reset_index(drop=True)
    assert encode(joined) == encode(cut) == encode(column)


@pytest.mark.parametrize("dtype", ["float64", "Int64", "int64[pyarrow]"])
def test_what_lies_under_a_missing_value_is_not_stored(dtype):
    hidden = [pd.Series([1, n], dtype=dtype).mask([False, True]) for n in (2, 3)]
    assert encode(hidden[0]) == encode(hidden[1])
    assert encode(pd.Series([np.nan])) == encode(-pd.Series([np.nan]))


def test_frames_keep_their_labels_and_settings():
    everything = pd.DataFrame(COLUMNS)
    everything.attrs["source"] = {"a", "b"}
    numbers = pd.DataFrame(np.arange(6).reshape(3, 2), columns=["x", "x"], index=[7, 7, None])
    stacked = pd.concat({"b": numbers, "a": numbers}, names=["part", None])
    assert round_trip(everything).attrs == everything.attrs
    assert len(round_trip(stacked).loc["b":"a"]) == 6
    for frame in (
        *(numbers, numbers.T, stacked[:2].T, pd.DataFrame(), everything[[]], everything[:0]),
        pd.DataFrame({0: [1, 2, 3], (1, "a"): 0.5}, NIGHT).rename_axis(index="at", columns="what"),
        pd.DataFrame({"a": [1]}).set_flags(allows_duplicate_labels=False),
    ):
        round_trip(frame)
    assert encode(numbers) == encode(numbers.T.T.copy())


@pytest.mark.parametrize(
    "index",
    [
        NIGHT,
        pd.date_range("2020-03-27", periods=4, freq="D", tz=OSLO),
        pd.bdate_range("2020-01-01", periods=9, name="day"),
        pd.timedelta_range("1s", periods=2, freq="90min"),
        pd.RangeIndex(9, 0, -2, name="n"),
        pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
        pd.MultiIndex.from_arrays([[1, None], NIGHT[:2]], names=["n", 0]),
    ],
)
def test_indexes(index):
    round_trip(index)


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp("2020-01-02 03:04:05.123456789"),
        pd.Timestamp("1200-01-02").as_unit("s"),
        *NIGHT[:2],
        pd.Timestamp("2020-01-02T00:00+05:30"),
        *(pd.Timestamp("2020-06-01", tz=tz) for tz in (pytz.UTC, pytz.FixedOffset(-90))),
        pd.Timedelta(-1, "ns"),
        pd.Period("2020Q2", "Q-MAR"),
        pd.Interval(NIGHT[0], NIGHT[1], "both"),
        pd.NaT,
        pd.NA,
    ],
    ids=repr,
)
def test_scalars(value):
    loaded = round_trip(value)
    assert repr(loaded) == repr(value)
    assert getattr(loaded, "unit", None) == getattr(value, "unit", None)


def test_what_would_not_come_back_is_refused():
    class Own(pd.DataFrame):
        pass

    holidays = pd.offsets.CustomBusinessDay(holidays=["2020-01-02"])
    for value, words in [
        (pd.DataFrame({"a": [threading.Lock()]}), "_thread.lock"),
        (Own(), "register_type"),
        (pd.date_range("2020-01-01", periods=3, freq=holidays), "freq to None"),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(COLUMNS["period"]))), "astype"),
    ]:
        with raises(UnstorableValueError, "table", words):
            encode(value, "table")


def test_stored_data_cannot_choose_code():
    class Trap(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.int8(), "test.trap")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            sprung.append(True)
            return cls()

    sprung = []
    table = pa.table([pa.ExtensionArray.from_storage(Trap(), pa.array([1], pa.int8()))], ["a"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    pa.register_extension_type(Trap())
    sprung.clear()
    try:
        for kind, parts in [
            ("ArrowArray", {"ipc": sink.getvalue().to_pybytes()}),
            ("read_pickle", {"filepath_or_buffer": "a.pickle"}),
        ]:
            with pytest.raises(CorruptDataError):
                decode(encode([MARKS[Tag.PANDAS], kind, parts]))
        assert sprung == []
    finally:
        pa.unregister_extension_type("test.trap")


def test_a_frame_in_a_thread_is_stored_once_and_resumes(tmp_path):
    class State(TypedDict):
        table: Any
        total: int

    def extend(state):
        return {"table": state["table"].assign(double=lambda table: 2 * table["n"])}

    def ask(state):
        return {"total": int(state["table"][interrupt(state["table"].head(1))].sum())}

    table = pd.DataFrame({"n": range(1000), "text": [f"row {n} " * 9 for n in range(1000)]})
    config = {"configurable": {"thread_id": "t"}}
    with SqliteSaver.from_conn_string(tmp_path / "a.db") as saver:
        graph = chain(State, extend=extend, ask=ask).compile(saver, strict=True)
        graph.invoke({"table": table}, config)
    with SqliteSaver.from_conn_string(tmp_path / "a.db") as saver:
        graph = chain(State, extend=extend, ask=ask).compile(saver, strict=True)
        assert graph.get_state(config).interrupts[0].value.shape == (1, 3)
        done = graph.invoke(Command(resume="double"), config)
        assert done["total"] == 999_000
        pd.testing.assert_frame_equal(done["table"], extend({"table": table})["table"])
        assert analysis.size(saver, "t").stored_bytes < 1.2 * len(encode(done["table"]))
        assert analysis.show(saver, "t").values["table"]["__class__"] == "pandas:DataFrame"
        assert len(analysis.why(saver, "t", "table")) == 2
