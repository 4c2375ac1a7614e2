"""Tables of evidence as people keep them, read as state indices."""

import io
from collections.abc import Hashable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from graphmodels.arrays import Ints
from graphmodels.model.labelled import check_distinct, is_frame, is_series
from graphmodels.model.variables import Variables

# What pandas reads as a gap, and a few more that data sets use. A state of the same name comes first.
_GAPS_TO_PANDAS = {"None", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A"}
_GAPS = {"", "?", "*", *_GAPS_TO_PANDAS}


def read_cases(variables: Variables, cases: Any) -> tuple[Any, Ints, Ints]:
    """The cases' index, the variables that have a column, and the states in those, or -1."""
    if isinstance(cases, np.ndarray):
        rows = [variables.labels(row, partial=True) for row in np.nan_to_num(cases, nan=-1)]
        table = np.array(rows, np.int32).reshape(len(cases), len(variables))
        columns = np.flatnonzero((table >= 0).any(axis=0))
        return pd.RangeIndex(len(table)), columns, table[:, columns]
    frame = _as_frame(cases)
    indices = [_variable(variables, name) for name in frame]
    check_distinct(list(map(variables.name, indices)))
    table = np.empty(frame.shape, np.int32)
    for place, (variable, (name, cells)) in enumerate(zip(indices, frame.items())):
        try:
            codes, values = pd.factorize(cells)
        except TypeError:
            raise ValueError(f"Each cell of {name!r} must be one state. For soft evidence, use marginals.") from None
        states = [_state(variables, variable, value) for value in values.tolist()]
        if is_frame(cases) and (codes < 0).any():
            _check_gaps(variables, variable, states)
        table[:, place] = np.array([*states, -1])[codes]
    return frame.index, np.array(indices, np.int64), table


def _as_frame(cases: Any) -> Any:
    if is_series(cases) or (isinstance(cases, Mapping) and not any(map(pd.api.types.is_list_like, cases.values()))):
        raise ValueError("cases takes a table, with a row for each case. For one case, pass [case] or use marginals.")
    if isinstance(cases, str | PathLike | io.IOBase):
        cases = _read_csv(cases)
    frame = pd.DataFrame(cases)
    # pandas gives this name to a column with no heading: the index that it wrote, or what a last comma leaves.
    untitled = [name for name in frame if str(name).startswith("Unnamed: ")]
    if untitled and untitled[0] == frame.columns[0]:
        frame = frame.set_index(untitled.pop(0)).rename_axis(None)
    return frame.drop(columns=[name for name in untitled if (frame[name].isna() | frame[name].eq("")).all()])


def _read_csv(source: Any) -> Any:
    if isinstance(source, io.IOBase):  # it may be read twice
        source = io.StringIO(content) if isinstance(content := source.read(), str) else io.BytesIO(content)
    frame = pd.read_csv(source, dtype=str, keep_default_na=False)
    if not isinstance(frame.index, pd.RangeIndex):  # the rows are longer than the header, so pandas took an index
        if frame.iloc[:, -1].eq("").all():  # they end in commas, and do not begin with names as R's do
            frame = frame.reset_index(allow_duplicates=True).iloc[:, : frame.shape[1]].set_axis(frame.columns, axis=1)
    elif frame.shape[1] == 1:  # a blank line is then a case with a gap
        if isinstance(source, io.IOBase):
            source.seek(0)
        lines = pd.read_csv(source, dtype=str, keep_default_na=False, skip_blank_lines=False, names=frame.columns)
        header, *filled = np.flatnonzero(lines.iloc[:, 0].str.strip().ne(""))
        if len(inner := lines.iloc[header + 1 : max([header, *filled]) + 1]) > len(frame):
            frame = inner.reset_index(drop=True)
    return frame


def _variable(variables: Variables, heading: Any) -> int:
    if variables.names is None:
        return variables.index(int(heading) if isinstance(heading, str) and heading.strip().isdecimal() else heading)
    return variables.index(_matching(heading, variables.names))


def _state(variables: Variables, variable: int, cell: Hashable) -> int:
    states = variables.state_names(variable)
    if (state := _matching(cell, states)) not in states and str(cell).strip() in _GAPS:
        return -1
    return variables.state_index(variable, state)


def _matching(written: Any, names: tuple[Any, ...]) -> Any:
    """The one name that text could have turned into what is written; or else what is written."""
    if written in names:
        return written
    alike = [name for name in names if _meaning(name) == _meaning(written)]
    return alike[0] if len(alike) == 1 else written


def _meaning(value: Any) -> Any:
    text = str(value).strip()
    try:
        return float(text)
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text


def _check_gaps(variables: Variables, variable: int, seen: list[int]) -> None:
    for index, state in enumerate(variables.state_names(variable)):
        if state in _GAPS_TO_PANDAS and index not in seen:
            raise ValueError(
                f"The gaps in {variables.name(variable)!r} may be its state {state!r}, which pandas reads as missing. "
                "Pass the file's path or, if they are true gaps, cases.astype(object).fillna('')."
            )
