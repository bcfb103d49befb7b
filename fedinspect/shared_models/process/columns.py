"""What each column of a plant's table is: the result, a parameter, or neither."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedinspect.datasets.labels.class_names import IGNORED
from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, grade_of
from fedinspect.datasets.tables.gaps import is_gap
from fedinspect.datasets.tables.table import Table
from fedinspect.errors import UserError
from fedinspect.shared_models.process.leaks import giveaway
from fedinspect.shared_models.process.rows import coded, find_columns, grades_in
from fedinspect.shared_models.process.settings import Kind
from fedinspect.shared_models.process.values import Values, value_key
from fedinspect.usecase import name_key

MOST_CATEGORIES = 50
_RESULT = re.compile(
    r"(^|\W|_)(result|ergebnis|label|verdict|quality|qualität|class|target|outcome|status|pass|fail\w*|defect\w*|n?ok|scrap)(\W|_|$)"
)
_IDENTIFIER = re.compile(
    r"((^|_)(id|uu?id|udi|sn|nr|no|number|index|counter|code|serial)|nummer|barcode|#)\.?$"
)
_ONE_OFF = re.compile(
    r"^(part|serial|lot|batch|charge|order|shot|row|sample|teil|auftrag)($|_?(id|n[or]|num|code))"
)
"""Such ids never come back, however few a table has."""
_REMARK = re.compile(r"(^|_)(remarks?|comments?|notes?|bemerkung(en)?|kommentar)$")
_CLOCK = re.compile(r"(^|_)(time_?stamp|date|datetime|datum|zeitstempel|uhrzeit)($|_)")
_MOMENT = (
    r"(?i)^(\p{L}{2,10}\.?,? )?(\d{1,4}[-./]\d{1,2}[-./]\d{1,4}(\b|T)|\d{1,2}:\d\d\b|\d{8}T\d{4}"
    r"|\d{1,2}(\.|\p{L}{2})?[ -]\p{L}{3,9}\.?,?[ -]\d{2,4}\b|\p{L}{3,9}\.? \d{1,2}(\p{L}{2})?,? \d{4}\b)"
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind | None
    """None if it is no parameter."""
    remark: str = ""
    gives_away: bool = False
    measured: bool = False
    """It has many different numbers, so it may be a true cause even if it tells the result."""


@dataclass(frozen=True)
class Survey:
    result: str
    results: dict[str, str]
    """The meanings that were given or inferred."""
    inferred: str
    """A sentence on an inferred meaning, if there is one."""
    columns: list[Column]


def survey(tables: Sequence[Table], result: str | None, renames: Mapping[str, str]) -> Survey:
    """`renames` goes by `name_key`, and may rename headings and results."""
    names = {heading: renames.get(name_key(heading), heading) for heading in tables[0].columns}
    result = result or names[_result_column(tables[0], renames)]
    headings = [find_columns(table, [result], renames)[0] for table in tables]
    words = Counter(word for table, own in zip(tables, headings, strict=True) for word in table.texts(own))
    results, inferred = _meanings(result, words, renames)
    grades = np.concatenate(
        [grades_in(table, own, [results]) for table, own in zip(tables, headings, strict=True)]
    )
    labelled = grades != IGNORED

    columns = []
    for heading, name in names.items():
        if heading == headings[0] or not name:
            continue
        try:
            places = [(table, find_columns(table, [name], renames)[0]) for table in tables]
        except UserError:
            columns.append(Column(name, None, "not exactly once in every table"))
            continue
        kind, remark, values = _nature(name, places)
        leak = (
            giveaway(values[labelled], grades[labelled] == DEFECTIVE, ordered=kind == "number")
            if kind
            else ""
        )
        measured = kind == "number" and len(np.unique(values)) > 10
        columns.append(Column(name, kind, leak or remark, bool(leak), measured))
    return Survey(names[headings[0]], results, inferred, columns)


def _result_column(table: Table, renames: Mapping[str, str]) -> str:
    maps = {value_key(word): meant for word, meant in renames.items()}
    worded, titled = [], []
    for column in table.columns:
        if (
            table.frame[column].head(1000).n_unique() <= 21
            and len(cells := table.frame[column].drop_nulls().unique()) <= 20
        ):
            words = [word for word in cells.cast(pl.String) if not is_gap(word)]
            grades = {grade_of(maps.get(value_key(word), word)) for word in words}
            worded += [column] * ({GOOD, DEFECTIVE} <= grades or grades == {GOOD})
            titled += [column] * bool(words and _RESULT.search(name_key(column)))
    found = [column for column in worded if column in titled] or worded or titled
    if len(found) > 1:
        found = [column for column in found if name_key(column) in ("result", "ergebnis")] or found
    if len(found) != 1:
        cause = (
            f"several columns may hold the result: {', '.join(found[:10])}"
            if found
            else "no column says ok or nok"
        )
        raise UserError(f"In {table.source}, {cause}. Name the result's with --result-column.")
    return found[0]


def _meanings(column: str, words: Counter[str], renames: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """Of two values that mean nothing by themselves, a clearly rarer one stands for a defect."""
    maps = {value_key(word): meant for word, meant in renames.items()}
    counts = Counter[str]()
    for word, count in words.items():
        counts[value_key(word)] += 0 if is_gap(word) else count
    counts = +counts
    names = {GOOD: "ok", DEFECTIVE: "nok", IGNORED: ""}
    given = {
        key: names[grade] for key in counts if key in maps and (grade := grade_of(maps[key])) is not None
    }
    if len(counts) == 2 and not any(key in given or grade_of(key) is not None for key in counts):
        (common, many), (rare, few) = counts.most_common()
        if 2 * few < many:
            said = (
                f"In '{column}', {rare} is taken to mean a defect, as it is the rarer; --map says otherwise."
            )
            return {common: "ok", rare: "nok"}, said
    return given, ""


def _nature(name: str, places: Sequence[tuple[Table, str]]) -> tuple[Kind | None, str, Values]:
    key = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    each = [table.numbers(heading) for table, heading in places]
    numbers = np.concatenate(each)
    filled, finite = np.count_nonzero(~np.isnan(numbers)), numbers[np.isfinite(numbers)]
    if not filled:
        return None, "empty", numbers
    whole = bool((finite == finite.round()).all())
    is_id = bool(_IDENTIFIER.search(key) or _ONE_OFF.search(key))
    if _CLOCK.search(key):
        return None, "a time", numbers
    if 2 * len(finite) > filled or any(table.is_ambiguous(heading) for table, heading in places):
        if len(finite) > 10 and all(_runs_on(own[np.isfinite(own)], whole=whole) for own in each):
            return None, "a counter or a time", numbers
        if not (is_id and whole):
            return "number", "", np.where(np.isinf(numbers), np.nan, numbers)
    elif _holds_times(*places[0]):
        return None, "a time", numbers
    elif _REMARK.search(key):
        return None, "free text", numbers
    # Case and spacing make a few spellings of one category, but not this many.
    different = max(table.frame[heading].n_unique() for table, heading in places)
    if different > 100 * MOST_CATEGORIES:
        return None, "an id" if is_id else f"text with {different} different values", numbers
    codes = np.concatenate([coded(table, heading) for table, heading in places])
    different = len(np.unique(codes[~np.isnan(codes)]))
    if different > min(MOST_CATEGORIES, max(2, len(codes) // 2)) or _ONE_OFF.search(key):
        return None, "an id" if is_id else f"text with {different} different values", codes
    return "category", "", codes


def _holds_times(table: Table, heading: str) -> bool:
    cells = table.frame[heading].drop_nulls().head(100).cast(pl.String)
    return 2 * cells.str.contains(_MOMENT).sum() > len(cells)


def _runs_on(numbers: Values, *, whole: bool) -> bool:
    """Tell a counter, or a time: in days since 1900, like 20260331, or in seconds since 1970."""
    steps = np.diff(numbers)
    if not len(steps):
        return True
    steps = steps * np.sign(steps.sum())
    is_time = 36_000 < numbers[0] < 60_000 or 1990_01_01 <= numbers[0] < 2100_01_01 or numbers[0] > 9e8
    return bool((whole and (steps > 0).all()) or (is_time and steps.any() and (steps >= 0).all()))
