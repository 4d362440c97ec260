"""Random pandas programs give what pandas gives: values, index, order, dtypes and exceptions.

A program is drawn a step at a time, while pandas runs it, so that each fits the columns so far.
Until its last step all floats are exact, so that no filter or sort depends on rounding.
"""

import os
import re
import warnings

import numpy as np
import pandas as pd
from hypothesis import given, note, settings
from hypothesis import strategies as st
from pandas_oracle import check, function_of, lookup, sample

# `<name>` is one of these, or a column of a kind in `KINDS`.
GRAMMAR = {
    "mask": [
        *("(<number> <compare> <scalar>)", "(<number> <compare> <number>)", "a[<bool>]"),
        *("a[<any>].isna()", "a[<any>].notna()", "(a[<text>] <compare> 'b')", "~<mask>"),
        *("(<mask> & <mask>)", "(<mask> | <mask>)", "a[<text>].isin(['a', 'ant', 'p'])"),
        *("a[<numeric>].isin([0, 1, 2.5])", "a[<numeric>].between(-1, 2)"),
        *("(a[<time>] <compare> '2020-03-01')", "a[<text>].str.contains('a')"),
        *(
            "a.duplicated(<key>)",
            "(<number> > <number>.median())",
            "a[<key>].isin(a[<key>].head(3))",
        ),
    ],
    "number": [
        *("a[<numeric>]", "a[<numeric>]", "a[<numeric>]", "(<number> <operator> <scalar>)"),
        *("(<number> <operator> <number>)", "<number>.fillna(1)", "<number>.where(<mask>)"),
        *("<number>.mask(<mask>, <scalar>)", "<number>.where(<mask>, <number>)", "<number>.abs()"),
        *("<number>.clip(-1, 2)", "<number>.shift(<lag>)", "<number>.cumsum()", "<number>.diff()"),
        *("<number>.rank(method=<ties>)", "<mask>.astype(int)", "a[<time>].dt.month"),
        *("a[<text>].str.len()", "a.groupby(<keys>)[<numeric>].transform(<exact>)"),
        *("a.groupby(<keys>)[<numeric>].<running>()", "a.groupby(<keys>).cumcount()"),
        *("<number>.astype(float)", "<number>.rolling(3, min_periods=1).max()", "<number>.ffill()"),
        *("np.maximum(<number>, <scalar>)", "a[<text>].map({'a': 1, 'b': 2, 'c': 3})"),
    ],
    "value": [
        *("<number>", "<number>", "<mask>", "<scalar>", "a[<any>]", "a[<text>].str[:2]"),
        *("a[<text>].fillna('?')", "(a[<text>] + '!')", "np.where(<mask>, <number>, <scalar>)"),
        *("np.where(<mask>, 'y', 'n')", "a[<any>].shift()", "a[<any>].where(<mask>)"),
        *("(a[<time>] - a[<time>])", "a[<numeric>][<mask>]", "pd.cut(<number>, [-2, 0, 3])"),
        *("a[<text>].astype('category')", "(<number>.to_numpy() * 2)", "a[<numeric>].max()"),
        "a.sort_values(<keys>, kind='stable')[<numeric>].cumsum()",
    ],
    "step": [
        *("a = a[<mask>]", "a = a[<mask>]", "a[<new>] = <value>", "a[<new>] = <value>"),
        *("a = a.assign(**{<new>: <value>})", "a.loc[<mask>, <numeric>] = <scalar>"),
        *("a.loc[<mask>, <new>] = <number>", "a = a.dropna(subset=<keys>)", "a = a.head(<count>)"),
        *("a = a.tail(<count>)", "a = a.iloc[1:]", "a = a.reset_index(drop=<flag>)"),
        "a = a.sort_values(<key>, ascending=<flag>, na_position=<end>)",
        "a = a.sort_values(<keys>, ascending=<flag>, kind='stable')",
        *("a = a.nlargest(<count>, <numeric>)", "a = a.set_index(<key>)", "a = a.sort_index()"),
        *("a = a.drop_duplicates(<keys>, keep=<keep>)", "a = a.groupby(<keys>).head(2)"),
        "a = a.groupby(<keys>, <options>).agg(<named>)",
        "a = a.merge(other, how=<how>, on=<shared>, suffixes=('', '_o'))",
        "a = other.merge(a, how=<how>, on=<shared>, sort=<flag>)",
        "a = a.merge(a[[(key := <key>)]].head(4).assign(hit=1), how=<how>, on=key)",
        *("a = pd.concat([a, a[<mask>]], ignore_index=<flag>)", "a = a.drop(columns=<any>)"),
        *("a = a[<key>].value_counts().reset_index()", "a = a.copy()", "len(a)", "repr(a.head(1))"),
    ],
    "result": [
        *("a", "a", "a", "<value>", "a[<key>].value_counts(dropna=<flag>)", "a[<key>].nunique()"),
        *("<number>.agg(<total>)", "a.groupby(<keys>, <options>)[<numeric>].agg(<total>)"),
        *("a.groupby(<keys>, <options>).size()", "a[<key>].unique()", "a[<mask>].index"),
        *("a.groupby(<keys>)[<any>].first()", "(<number>[<mask>].sum(), <number>.mean())"),
        "(<number> / <number>)",
    ],
    "keys": ["[<key>]", "[<key>]", "[<key>, <key>]"],
    "named": ["n=(<any>, 'size'), v=(<numeric>, <exact>), m=(<key>, 'max')"],
    "options": ["sort=<flag>, dropna=<flag>, as_index=<flag>"],
    "total": ["<exact>", "'mean'", "'std'", "'median'", "'nunique'"],
    "exact": ["'sum'", "'min'", "'max'", "'count'"],
    "running": ["cumsum", "cummax", "shift", "diff", "rank", "bfill"],
    "compare": ["<", "<=", "==", "!=", ">", ">="],
    "operator": ["+", "-", "*", "//", "%"],
    "scalar": ["0", "1", "2", "-3", "0.5", "np.nan"],
    "how": ["'inner'", "'left'", "'right'", "'outer'"],
    "ties": ["'average'", "'min'", "'first'", "'dense'"],
    "keep": ["'first'", "'last'", "False"],
    "end": ["'first'", "'last'"],
    "flag": ["True", "False"],
    "count": ["1", "3", "10"],
    "lag": ["1", "-2"],
    "new": ["'p'", "'q'", "'k'"],
}
KINDS = {
    "any": lambda name, dtype: True,
    "key": lambda name, dtype: name != "any",
    "numeric": lambda name, dtype: dtype.kind in "iuf",
    "bool": lambda name, dtype: dtype.kind == "b",
    "text": lambda name, dtype: dtype == "str" or name in ("o", "on"),
    "time": lambda name, dtype: dtype.kind == "M",
    "shared": lambda name, dtype: name in ("k", "g", "xn"),
}


def written(random, frame, symbol, depth=0):
    if symbol in KINDS:
        fitting = [name for name, dtype in frame.dtypes.items() if KINDS[symbol](name, dtype)]
        return repr(random.choice(fitting or ["absent"]))
    form = random.choice(GRAMMAR[symbol][: 3 if depth > 3 else None])
    return re.sub(r"<(\w+)>", lambda it: written(random, frame, it[1], depth + 1), form)


def drawn(random):
    df = sample(
        random.choice([0, 1, 7, 30, 30, 200]), random.randrange(50), random.choice([0, 0.3])
    )
    df["x"] = (df.x * 2).round() / 2
    df = df[sorted(random.sample(list(df), random.randint(6, len(df.columns))))]
    if random.random() < 0.3:
        df.index = random.choice([df.index[::-1], df.index // 2, df.index.astype(str)])
    names, lines = {"np": np, "pd": pd, "a": df.copy(), "other": lookup()}, ["a = df"]
    for _ in range(random.randint(0, 6)):
        line, trial = written(random, names["a"], "step"), names | {"a": names["a"].copy()}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(line, trial)
        except Exception:
            if random.random() < 0.9:
                continue
        if trial["a"].columns.is_unique and len(trial["a"]) < 5000:
            names, lines = trial, [*lines, line]
    return df, "\n".join([*lines, written(random, names["a"], "result")])


@settings(max_examples=int(os.environ.get("SPELTER_EXAMPLES", 150)))
@given(st.randoms(use_true_random=False))
def test_random_programs(random):
    df, source = drawn(random)
    note(source)
    check(function_of(source), df, lookup(), strict=False)
