"""The cells of a CSV, Excel or Parquet file, before anything is known about headings."""

import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from fedinspect.errors import UserError

MAX_BYTES = 1 << 30
MAX_COLUMNS = 5000
ROW = "\0row"
"""The column that holds each row's number as a spreadsheet would show it."""
_SAMPLED_LINES = 200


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
            sheets = [_parquet(content)]
        elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            sheets = _workbook(content)
        else:
            sheets = [_separated(source, content)]
    except UnicodeDecodeError as error:
        raise TableError(source, "not UTF-8 text; save it as 'CSV UTF-8' or as a workbook") from error
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        fastexcel.FastExcelError,
        OSError,
    ) as error:
        cause = str(error).partition("\n")[0][:120]
        raise TableError(
            source, f"not a whole CSV, Excel or Parquet table ({cause}); save it again"
        ) from error
    return [tidy for sheet in sheets if sheet.width and (tidy := _tidied(sheet)).height]


def _parquet(content: bytes) -> pl.DataFrame:
    frame = pl.read_parquet(content).select(~(pl.selectors.nested() | pl.selectors.binary()))
    return frame.with_columns(pl.selectors.duration().dt.total_microseconds() / 1e6).with_columns(
        (~pl.selectors.numeric()).cast(pl.String)
    )


def _workbook(content: bytes) -> list[pl.DataFrame]:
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


def _separated(source: Path, content: bytes) -> pl.DataFrame:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    lines = text[: 1 << 20].split("\n")[:_SAMPLED_LINES]
    # The separator is whichever most lines have; a title above the table may have none.
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    width = max(line.count(separator) for line in lines) + 2  # one to spare, which shows a row too long
    if width > MAX_COLUMNS:
        raise TableError(source, f"it has more than {MAX_COLUMNS} columns; remove some")
    if f'{separator} "' in text:
        text = re.sub(rf'{re.escape(separator)} +"(?![{re.escape(separator)}\n"])', f'{separator}"', text)
    headings = separator.join(f"__UNNAMED__{column}" for column in range(width))
    return pl.read_csv(
        f"{headings}\n{text}".encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
    )


def _tidied(sheet: pl.DataFrame) -> pl.DataFrame:
    trimmed = sheet.with_columns(pl.selectors.string().str.strip_chars(" \t\n\0\xa0").replace("", None))
    return trimmed.with_row_index(ROW, 1).filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))


def has_own_names(sheet: pl.DataFrame) -> bool:
    return not sheet.columns[1].startswith("__UNNAMED__")
