"""pandas frames, series, indexes, arrays and scalars.

Each is taken apart into named values that can be stored already: a frame into its two indexes
and its columns, a column into a NumPy array, a list, or Arrow's IPC stream if Arrow holds it.

A whole frame is not handed to Arrow. It would turn a column of lists into one of arrays and refuse
one of mixed types, and on the way back it would let the stored schema choose the types to build.
Here the stored kind can only pick one of the functions in `_BUILDERS`.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from foldgraph._codec.classes import import_for
from foldgraph._codec.wire import MARKS, Lowerer, Refusal, Tag

_Parts = dict[str, Any]

_ARROW_EXTENSION = b"ARROW:extension:name"


def pandas_lowerer(cls: type) -> Lowerer | None:
    """How to lower a `cls`, if it is one of pandas' own types."""
    if cls.__module__.partition(".")[0] != "pandas":
        return None
    # pandas 2.3 has subclasses of these for its "str" dtype.
    known = cls.__base__ if cls.__name__.endswith("NumpySemantics") else cls
    if known not in _kinds():
        return None
    kind, take_apart = _kinds()[known]
    return lambda value: [MARKS[Tag.PANDAS], kind, take_apart(value)]


def build_pandas(items: list[Any]) -> Any:
    """The pandas object of this kind and these parts."""
    _, kind, parts = items
    return _BUILDERS[kind](import_for("pandas", f"pandas {kind}"), **parts)


@cache
def _kinds() -> dict[Any, tuple[str, Callable[[Any], _Parts]]]:
    pd = sys.modules["pandas"]
    arrays = pd.arrays
    indexes = (pd.Index, pd.CategoricalIndex, pd.IntervalIndex, pd.PeriodIndex)
    return {
        pd.DataFrame: ("DataFrame", _frame),
        pd.Series: ("Series", _series),
        **dict.fromkeys(indexes, ("Index", _index)),
        pd.DatetimeIndex: ("DatetimeIndex", _index_of_times),
        pd.TimedeltaIndex: ("TimedeltaIndex", _index_of_times),
        pd.RangeIndex: ("RangeIndex", _range_index),
        pd.MultiIndex: ("MultiIndex", _multi_index),
        pd.Categorical: ("Categorical", _categorical),
        arrays.StringArray: ("StringArray", _strings),
        arrays.ArrowStringArray: ("StringArray", _strings),
        arrays.BooleanArray: ("BooleanArray", _masked),
        arrays.IntegerArray: ("IntegerArray", _masked),
        arrays.FloatingArray: ("FloatingArray", _masked),
        arrays.DatetimeArray: ("DatetimeArray", _datetimes),
        arrays.PeriodArray: ("PeriodArray", lambda v: {"ordinals": v.asi8, "dtype": str(v.dtype)}),
        arrays.IntervalArray: ("IntervalArray", _interval),
        arrays.SparseArray: ("SparseArray", _sparse),
        arrays.ArrowExtensionArray: ("ArrowArray", _arrow),
        pd.Timestamp: ("Timestamp", _timestamp),
        pd.Timedelta: ("Timedelta", lambda v: {"count": int(v.asm8.view("i8")), "unit": v.unit}),
        pd.Period: ("Period", lambda v: {"ordinal": v.ordinal, "freq": v.freqstr}),
        pd.Interval: ("Interval", _interval),
        type(pd.NaT): ("NaT", lambda v: {}),
        type(pd.NA): ("NA", lambda v: {}),
    }


def _frame(frame: Any) -> _Parts:
    data = [_values(column) for _, column in frame.items()]
    return {"columns": frame.columns, "index": frame.index, "data": data, **_settings(frame)}


def _series(series: Any) -> _Parts:
    parts = {"name": series.name, "index": series.index, "data": _values(series)}
    return parts | _settings(series)


def _settings(table: Any) -> _Parts:
    """What few frames and series have is left out of the others."""
    settings = {"attrs": table.attrs, "unique_labels": not table.flags.allows_duplicate_labels}
    return {name: setting for name, setting in settings.items() if setting}


def _values(column: Any) -> Any:
    """The values of a series or an index: a pandas array, a NumPy array, or a list of objects."""
    numpy = sys.modules["numpy"]
    if not isinstance(column.dtype, numpy.dtype):
        return column.array
    return _numpy_values(column.to_numpy())


def _numpy_values(array: Any) -> Any:
    if array.dtype == object:
        return array.tolist()
    if array.dtype.kind == "f":
        # NaN has many bit patterns, and arithmetic gives another than `nan` has.
        array = array.copy()
        array[array != array] = float("nan")
    return array


def _index(index: Any) -> _Parts:
    return {"name": index.name, "data": _values(index)}


def _index_of_times(index: Any) -> _Parts:
    offsets = sys.modules["pandas"].tseries.frequencies
    try:
        has_name = index.freq is None or offsets.to_offset(index.freqstr) == index.freq
    except ValueError:
        has_name = False
    if not has_name:
        raise Refusal(f"Its freq, {index.freq!r}, has no name to store. Set its freq to None.")
    return _index(index) | {"freq": index.freqstr}


def _range_index(index: Any) -> _Parts:
    return {"name": index.name, "data": range(index.start, index.stop, index.step)}


def _multi_index(index: Any) -> _Parts:
    # Making one gives a missing label the code -1, which concat() does not.
    codes = type(index)(index.levels, index.codes).codes
    return {"levels": list(index.levels), "codes": list(codes)}


def _categorical(array: Any) -> _Parts:
    return {"categories": array.categories, "codes": array.codes, "ordered": array.ordered}


def _strings(array: Any) -> _Parts:
    return {
        "data": array.to_numpy(object, na_value=None).tolist(),
        "storage": array.dtype.storage,
        "missing_is_nan": isinstance(array.dtype.na_value, float),
    }


def _masked(array: Any) -> _Parts:
    # Whatever lay under a missing value is replaced, so that equal arrays give equal bytes.
    dtype = array.dtype.numpy_dtype
    data = array.to_numpy(dtype, na_value=dtype.type(0))
    return {"data": _numpy_values(data), "missing": array.isna()}


def _datetimes(array: Any) -> _Parts:
    return {"data": array.to_numpy(f"datetime64[{array.unit}]"), "tz": _zone(array.tz)}


def _timestamp(moment: Any) -> _Parts:
    return {"time": str(moment.asm8), "unit": moment.unit, "tz": _zone(moment.tz)}


def _zone(tz: Any) -> Any:
    """pandas 2 takes its zones from pytz. They are stored as their name, or their minutes."""
    if type(tz).__module__.partition(".")[0] != "pytz":
        return tz
    return tz.zone or int(tz.utcoffset(None).total_seconds()) // 60


def _interval(value: Any) -> _Parts:
    return {"left": value.left, "right": value.right, "closed": value.closed}


def _sparse(array: Any) -> _Parts:
    return {
        "data": _numpy_values(sys.modules["numpy"].asarray(array)),
        "dtype": array.dtype.subtype.str,
        "fill_value": array.fill_value,
    }


def _arrow(array: Any) -> _Parts:
    pa = sys.modules["pyarrow"]
    # Taking each value drops what differs between equal arrays: chunks, offsets and hidden bytes.
    whole = array.__arrow_array__().combine_chunks()
    batch = pa.record_batch([whole.take(sys.modules["numpy"].arange(len(whole)))], names=[""])
    if _ARROW_EXTENSION in batch.schema.serialize().to_pybytes():
        raise Refusal(
            f"Its dtype, {array.dtype}, is an extension of Arrow. Convert it with astype()."
        )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return {"ipc": sink.getvalue().to_pybytes()}


def _build_column(pd: Any, data: Any) -> Any:
    """The reverse of `_values`, as a series. Its dtype is given, or pandas would guess one."""
    if isinstance(data, list):
        data = sys.modules["numpy"].fromiter(data, object, len(data))
    return pd.Series(data, dtype=data.dtype, copy=False)


def _build_frame(pd: Any, columns: Any, index: Any, data: list[Any], **settings: Any) -> Any:
    by_position = {at: _build_column(pd, column) for at, column in enumerate(data)}
    frame = pd.DataFrame(by_position, index=pd.RangeIndex(len(index)))
    frame.index, frame.columns = index, columns
    return _with_settings(frame, **settings)


def _build_series(pd: Any, name: Any, index: Any, data: Any, **settings: Any) -> Any:
    series = _build_column(pd, data)
    series.index, series.name = index, name
    return _with_settings(series, **settings)


def _with_settings(table: Any, attrs: Any = (), unique_labels: bool = False) -> Any:
    table.attrs = attrs
    table.flags.allows_duplicate_labels = not unique_labels
    return table


def _build_index(pd: Any, name: Any, data: Any) -> Any:
    column = _build_column(pd, data)
    return pd.Index(column, dtype=column.dtype, name=name)


def _build_strings(pd: Any, data: list[Any], storage: str, missing_is_nan: bool) -> Any:
    if storage == "pyarrow":
        import_for("pyarrow", "pandas column of Arrow strings")
    options = {"na_value": float("nan")} if missing_is_nan else {}
    return pd.array(data, dtype=pd.StringDtype(storage, **options))


def _in_zone(times: Any, tz: Any) -> Any:
    """`times` are in UTC, unless they have no zone."""
    if isinstance(tz, str | int):
        pytz = import_for("pytz", "time zone of pytz")
        tz = pytz.timezone(tz) if isinstance(tz, str) else pytz.FixedOffset(tz)
    return times if tz is None else times.tz_localize("UTC").tz_convert(tz)


def _build_timestamp(pd: Any, time: str, unit: str, tz: Any) -> Any:
    return _in_zone(pd.Timestamp(sys.modules["numpy"].datetime64(time, unit)), tz)


def _build_sparse(pd: Any, data: Any, dtype: str, fill_value: Any) -> Any:
    dense = _build_column(pd, data).to_numpy()
    subtype = sys.modules["numpy"].dtype(dtype)
    return pd.arrays.SparseArray(dense, dtype=pd.SparseDtype(subtype, fill_value))


def _build_arrow(pd: Any, ipc: bytes) -> Any:
    pa = import_for("pyarrow", "pandas column of Arrow values")
    # Reading a schema that names an extension would call that extension's code.
    if _ARROW_EXTENSION in pa.ipc.read_message(ipc).metadata.to_pybytes():
        raise ValueError("an extension of Arrow")
    table = pa.ipc.open_stream(ipc).read_all()
    table.validate(full=True)
    return pd.arrays.ArrowExtensionArray(table.column(0))


_BUILDERS: dict[str, Callable[..., Any]] = {
    "DataFrame": _build_frame,
    "Series": _build_series,
    "Index": _build_index,
    "DatetimeIndex": lambda pd, name, data, freq: pd.DatetimeIndex(data, freq=freq, name=name),
    "TimedeltaIndex": lambda pd, name, data, freq: pd.TimedeltaIndex(data, freq=freq, name=name),
    "RangeIndex": lambda pd, name, data: pd.RangeIndex.from_range(data, name),
    "MultiIndex": lambda pd, levels, codes: pd.MultiIndex(
        levels, codes, names=[level.name for level in levels]
    ),
    "Categorical": lambda pd, categories, codes, ordered: pd.Categorical.from_codes(
        codes, categories, ordered
    ),
    "StringArray": _build_strings,
    "BooleanArray": lambda pd, data, missing: pd.arrays.BooleanArray(data, missing),
    "IntegerArray": lambda pd, data, missing: pd.arrays.IntegerArray(data, missing),
    "FloatingArray": lambda pd, data, missing: pd.arrays.FloatingArray(data, missing),
    "DatetimeArray": lambda pd, data, tz: _in_zone(pd.DatetimeIndex(data), tz).array.copy(),
    "PeriodArray": lambda pd, ordinals, dtype: pd.arrays.PeriodArray(
        ordinals, pd.PeriodDtype(dtype)
    ),
    "IntervalArray": lambda pd, left, right, closed: pd.arrays.IntervalArray.from_arrays(
        left, right, closed
    ),
    "SparseArray": _build_sparse,
    "ArrowArray": _build_arrow,
    "Timestamp": _build_timestamp,
    "Timedelta": lambda pd, count, unit: pd.Timedelta(
        sys.modules["numpy"].timedelta64(count, unit)
    ),
    "Period": lambda pd, ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "Interval": lambda pd, left, right, closed: pd.Interval(left, right, closed),
    "NaT": lambda pd: pd.NaT,
    "NA": lambda pd: pd.NA,
}
