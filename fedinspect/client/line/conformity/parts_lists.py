"""Finds what a unit should be made of, in a table or at the plant's HTTP endpoint."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol
from urllib.parse import quote

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from fedinspect.client.line.settings import Conformity
from fedinspect.client.line.station import UnavailableError
from fedinspect.datasets.tables.cells import TableError
from fedinspect.datasets.tables.table import Table, read_table
from fedinspect.errors import UserError
from fedinspect.usecase import ClassName, name_key
from fedinspect.web import outbound

UNIT_HEADINGS = ("barcode", "vin", "unit", "serial", "serial_number")
"""Beside a barcode, `unit` is more likely one of measure."""
NOT_FITTED = "-"
MAX_PARTS = 1000
_MAX_ANSWER_BYTES = 1 << 20
_SECONDS = 10
_ROUNDED = r"^\d[.,]\d+[eE]\+\d+$"


@dataclass(frozen=True)
class PartsList:
    unit: str
    parts: dict[str, str]
    """Each part's variant, which is empty if any will do."""

    def is_like(self, other: "PartsList") -> bool:
        own, others = ({name_key(p): name_key(v) for p, v in one.parts.items()} for one in (self, other))
        return own == others


class PartsLists(Protocol):
    def find(self, unit: str) -> PartsList | None: ...


def _parts_list(unit: str, entries: Iterable[tuple[str, str]]) -> PartsList:
    parts: dict[str, tuple[str, str]] = {}
    for part, variant in entries:
        if name_key(part) in parts:
            raise UserError(
                f"The parts list of '{unit}' names '{part}' twice. Give each place a class of its own, "
                "such as front_left_wheel."
            )
        parts[name_key(part)] = part, variant
    if not 1 <= len(parts) <= MAX_PARTS:
        raise UserError(f"The parts list of '{unit}' has {len(parts)} parts; it needs 1 to {MAX_PARTS}.")
    return PartsList(unit, dict(parts.values()))


def _entries(table: Table) -> pl.DataFrame:
    """Return unit, part and variant, from a row a part or from a row a unit with a column a part."""
    unit, part = table.find(*UNIT_HEADINGS), table.find("part", "category", "class")
    variant = table.find("variant", "part_number")
    if not unit or bool(part) != bool(variant):
        raise TableError(
            table.source, "it needs the columns unit, part and variant; or unit and one for each part"
        )
    if not len(table):
        raise TableError(table.source, "it has headings, but no parts lists; export it again")
    units = pl.Series(table.texts(unit))
    if (rounded := units.str.contains(_ROUNDED)).any():
        at = rounded.arg_true()[0]
        raise TableError(
            table.source,
            f"row {table.lines[at]}: a spreadsheet has rounded the barcode to {units[at]}; format the column "
            "as text, and export it again from its source",
        )
    if part and variant:
        frame = pl.DataFrame({"unit": units, "part": table.texts(part), "variant": table.texts(variant)})
        if len(gaps := frame.with_row_index().filter((pl.col("unit") == "") != (pl.col("part") == ""))):
            raise TableError(table.source, f"row {table.lines[gaps['index'][0]]} lacks its unit or its part")
        return frame
    parts = [name for name in table.columns if name != unit and table.find(name)]
    wide = pl.DataFrame({name: table.texts(name) for name in (unit, *parts)}).rename({unit: "unit"})
    frame = wide.unpivot(index="unit", variable_name="part", value_name="variant")
    return frame.filter(pl.col("variant") != "")


class TableOfLists:
    """Read again whenever the file has changed."""

    def __init__(self, file: Path) -> None:
        self._file, self._stamp, self._frame, self._reading = file, (0, 0), pl.DataFrame(), threading.Lock()

    def _current(self) -> pl.DataFrame:
        with self._reading:
            try:
                status = self._file.stat()
            except OSError as error:
                raise UnavailableError(f"The parts lists, {self._file}: {error.strerror}.") from error
            if (stamp := (status.st_mtime_ns, status.st_size)) != self._stamp:
                self._frame = _entries(read_table(self._file)).with_columns(
                    key=pl.col("unit").str.to_lowercase()
                )
                self._stamp = stamp
            return self._frame

    def find(self, unit: str) -> PartsList | None:
        frame = self._current()
        rows = frame.filter(pl.col("key") == unit.lower())
        # A spreadsheet drops the leading zeros of a whole column, and scanners add one to a UPC.
        if not rows.height and unit.isdecimal() and not frame["key"].str.contains(r"^0\d+$").any():
            rows = frame.filter(pl.col("key") == unit.lstrip("0"))
        if (exact := rows.filter(pl.col("unit") == unit)).height or rows["unit"].n_unique() > 1:
            rows = exact
        entries = rows.filter(pl.col("variant") != NOT_FITTED)["part", "variant"].rows()
        return _parts_list(rows["unit"][0], entries) if rows.height else None


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    part: ClassName
    variant: Annotated[str, Field(max_length=200)] | None


class _Answer(BaseModel):
    parts: list[_Entry]


_ANSWER = TypeAdapter[_Answer | list[_Entry]](_Answer | list[_Entry])


class Endpoint:
    def __init__(self, settings: Conformity) -> None:
        self._url, self._token_file = settings.parts, settings.token_file
        self._client = outbound.client(settings.parts.replace("{unit}", ""), outbound.trusting(settings.ca))

    def _fetch(self, unit: str) -> bytes | None:
        url, headers = self._url.replace("{unit}", quote(unit, safe="").replace(".", "%2E")), {}
        if self._token_file:
            headers["authorization"] = f"Bearer {self._token_file.read_text('utf-8-sig').strip()}"
        with self._client.stream("GET", url, headers=headers, timeout=_SECONDS) as answer:
            if answer.status_code == 404:
                return None
            if answer.status_code != 200:
                raise UserError(f"The parts lists' endpoint answers with status {answer.status_code}.")
            return outbound.body_of(answer, _MAX_ANSWER_BYTES)

    def find(self, unit: str) -> PartsList | None:
        try:
            with outbound.reaching("The parts lists' endpoint"):
                content = self._fetch(unit)
        except OSError as error:
            raise UnavailableError(f"The token, {self._token_file}: {error.strerror}.") from error
        except UserError as error:
            raise UnavailableError(str(error).replace("with --ca", "as 'ca'")) from error
        if content is None:
            return None
        try:
            answer = _ANSWER.validate_json(content)
        except ValidationError as error:
            raise UserError(
                'The parts lists\' endpoint must answer like [{"part": "grille", "variant": "chrome"}].'
            ) from error
        entries = answer.parts if isinstance(answer, _Answer) else answer
        return _parts_list(unit, ((entry.part, entry.variant or "") for entry in entries))


def parts_lists(settings: Conformity) -> PartsLists:
    return Endpoint(settings) if settings.has_endpoint else TableOfLists(Path(settings.parts))
