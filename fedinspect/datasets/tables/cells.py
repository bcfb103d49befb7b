"""The cells of a CSV, Excel or Parquet file, before anything is known about headings."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path

import fastexcel
import polars as pl

from fedinspect.errors import UserError

MAX_BYTES = 1 << 30
MAX_COLUMNS = 5000
MAX_CELLS = 100_000_000
MAX_WORKBOOK_CELLS = 30_000_000
ROW = "\0row"
"""The column that holds each row's number as a spreadsheet would show it."""
_SAMPLED_LINES = 200
_SEPARATORS = "\t;|,"
_COMMA_IN_A_CELL = re.compile(r"(?<=\d),(?=\d)|, ")
_FILLED_COLUMN = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)[^>/]*>')
_FILLED_ROW = re.compile(rb'(?s).*<(?:\w+:)?c r="[A-Z]+(\d+)[^>/]*>')


class TableError(UserError):
    def __init__(self, source: Path, cause: str) -> None:
        super().__init__(f"{source}: {cause}.")
        self.cause = cause


def read_sheets(source: Path, content: bytes | None = None) -> list[pl.DataFrame]:
    """Return each sheet's rows that are not empty, as trimmed text. Parquet keeps its names and numbers."""
    if content is None and not source.is_file():
        raise TableError(source, "there is no such file")
    if (source.stat().st_size if content is None else len(content)) > MAX_BYTES:
        raise TableError(source, f"it is larger than the limit of {MAX_BYTES >> 30} GB; split it")
    content = source.read_bytes() if content is None else content
    try:
        if content.startswith(b"PAR1"):
            sheets = [_parquet(source, content).lazy()]
        elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            sheets = [sheet.lazy() for sheet in _workbook(source, content) if sheet.width]
        else:
            sheets = [_separated(source, content)]
        del content
        return [tidy for sheet in sheets if (tidy := _tidied(sheet)).height]
    except UnicodeDecodeError as error:
        raise TableError(source, "not UTF-8 text; save it as 'CSV UTF-8' or as a workbook") from error
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        fastexcel.FastExcelError,
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
    ) as error:
        cause = str(error).partition("\n")[0][:120]
        raise TableError(
            source, f"not a whole CSV, Excel or Parquet table ({cause}); save it again"
        ) from error


def _require_size(source: Path, rows: int, columns: int, most: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS or rows * columns > most:
        raise TableError(
            source,
            f"it spans {rows:,} rows and {columns:,} columns, but the limits are {MAX_COLUMNS:,} columns and "
            f"{most:,} cells; split it, or delete stray cells",
        )


def _parquet(source: Path, content: bytes) -> pl.DataFrame:
    unread = pl.scan_parquet(content)
    _require_size(source, unread.select(pl.len()).collect().item(), len(unread.collect_schema()))
    frame = pl.read_parquet(content).select(~(pl.selectors.nested() | pl.selectors.binary()))
    return frame.with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6).with_columns(
        (~pl.selectors.numeric()).cast(pl.String)
    )


def _vet_archive(source: Path, content: bytes) -> None:
    """The library makes room for each cell up to the furthest, and ends the process if it cannot."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise TableError(
                source, f"unpacked, it is above the limit of {MAX_BYTES >> 30} GB; save it as CSV"
            )
        for name in (name for name in archive.namelist() if "worksheets/" in name.lower()):
            rows, columns = 0, 0
            with archive.open(name) as sheet:
                while piece := sheet.read(1 << 22):
                    if last := _FILLED_ROW.match(piece):
                        furthest = max(set(_FILLED_COLUMN.findall(piece)), key=lambda own: (len(own), own))
                        rows = max(rows, int(last[1][:9]))
                        columns = max(columns, reduce(lambda sum_, at: 26 * sum_ + at - 64, furthest[:4], 0))
                        _require_size(source, rows, columns, MAX_WORKBOOK_CELLS)


def _workbook(source: Path, content: bytes) -> list[pl.DataFrame]:
    if content.startswith(b"PK"):
        _vet_archive(source, content)
    book = fastexcel.read_excel(content)
    return [_sheet(partial(book.load_sheet, name, header_row=None, skip_rows=0)) for name in book.sheet_names]


def _sheet(load: Callable[..., fastexcel.ExcelSheet]) -> pl.DataFrame:
    """The library's text of a number ends after nine decimals, so the numbers are loaded too."""
    as_text = load(dtypes="string")
    if as_text.visible != "visible" or not as_text.width:
        return pl.DataFrame()
    exact = [
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(as_text.to_polars(), load(dtypes="float").to_polars(), strict=True)
    ]
    if any(column.str.contains(r"^\D?[\d. ]+,\d+\s*$").any() for column in exact):
        # Beside text such as 2,5 the number 1.234 would pass for 1234. Only true numbers load as booleans.
        exact = [
            column.str.replace(r"^(-?\d+\.\d{3})$", "${1}0").zip_with(flags.is_not_null(), column)
            for column, flags in zip(exact, load(dtypes="boolean").to_polars(), strict=True)
        ]
    return pl.DataFrame(exact)


def _separator(lines: list[str]) -> str:
    """Return the one that Excel's `sep=` line names, or else that most lines have."""
    if stated := re.fullmatch(r'"?sep=(.)"?[;,\t]*', lines[0], re.IGNORECASE):
        return stated[1] if stated[1].isascii() else ","
    counts = Counter[str]()
    for line in (re.sub(r'"[^"]*"', "", line) for line in lines):
        beside_another = any(mark in line for mark in _SEPARATORS[:-1])
        counts.update(set(_COMMA_IN_A_CELL.sub("", line) if beside_another else line))
    return max(_SEPARATORS, key=lambda mark: counts[mark])


def _separated(source: Path, content: bytes) -> pl.LazyFrame:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().removesuffix("\x1a")
    lines = text[: 1 << 20].split("\n")[:_SAMPLED_LINES]
    separator = _separator(lines)
    width = max(line.count(separator) for line in lines) + 1
    _require_size(source, text.count("\n"), width)
    if f'{separator} "' in text:
        text = re.sub(rf'{re.escape(separator)} +"(?![{re.escape(separator)}\n"])', f'{separator}"', text)
    # One column to spare, which shows a row that is too long.
    text = separator.join(f"__UNNAMED__{column}" for column in range(width + 1)) + "\n" + text
    return pl.scan_csv(text.encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True)


def _tidied(sheet: pl.LazyFrame) -> pl.DataFrame:
    trimmed = sheet.with_columns(pl.selectors.string().str.strip_chars(" \t\n\0\xa0").replace("", None))
    return trimmed.with_row_index(ROW, 1).filter(pl.any_horizontal(pl.exclude(ROW).is_not_null())).collect()


def has_own_names(sheet: pl.DataFrame) -> bool:
    return not sheet.columns[1].startswith("__UNNAMED__")
