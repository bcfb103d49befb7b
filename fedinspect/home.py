"""The folder in which a coordinator, an agent or a line keeps its state, and backups of it."""

import gzip
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self

from fedinspect.database import Database
from fedinspect.errors import UserError
from fedinspect.files import new_folder, replacing
from fedinspect.locks import exclusively, is_held
from fedinspect.progress import tracked

LOW_DISK_BYTES = 200 << 20
_STATE = "state.sqlite"
_LOCK = "running.lock"
_AT_A_TIME = 1 << 18


class Home:
    """Each role has its own folder below the home, so one machine can be both."""

    role: ClassVar[str]
    migrations: ClassVar[Sequence[Sequence[str]]]
    backed_up: ClassVar[Sequence[str]]
    """The folders that a backup holds besides the database."""
    first_command: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = Database(folder / _STATE, self.migrations)
        self._occupying = False

    @classmethod
    def exists(cls, root: Path) -> bool:
        return (root / cls.role / _STATE).exists()

    @classmethod
    def open(cls, root: Path, *, create: bool = False) -> Self:
        folder = root.absolute() / cls.role
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not cls.exists(root):
            raise UserError(
                f"There is no {cls.role} in {root}. Run '{cls.first_command}' first, or give --home."
            )
        return cls(folder)

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Hold the folder for the one process that runs from it. A crash frees it."""
        refusal = f"Another {self.role} is running from {self.folder}. Stop it, or give another --home."
        with exclusively(self.folder / _LOCK, refusal):
            self._occupying = True
            try:
                yield
            finally:
                self._occupying = False

    def is_running(self) -> bool:
        return self._occupying or is_held(self.folder / _LOCK)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def backup(self, file: Path) -> None:
        """Write an archive, readable by its owner only. The process may be running."""
        if file.exists():
            raise UserError(f"{file} exists already. Choose another name.")
        with replacing(file) as scratch, tempfile.TemporaryDirectory(dir=self.folder) as staging:
            scratch.touch(mode=0o600)
            # The database first: files are written before it names them, so none that it names is missed.
            self.database.copy_to(Path(staging, _STATE))
            with scratch.open("wb") as out:
                # Weights and pictures hardly shrink, so they follow in a second stream that is only stored.
                with gzip.open(out, "wb", compresslevel=1) as stream:
                    self._add(tarfile.TarFile(fileobj=stream, mode="w"), Path(staging), Path(_STATE))
                with (
                    gzip.open(out, "wb", compresslevel=0) as stream,
                    tarfile.TarFile(fileobj=stream, mode="w", copybufsize=_AT_A_TIME) as archive,
                ):
                    files = self._files_to_back_up()
                    for path in tracked(files, "Backing up", len(files), "file"):
                        with suppress(FileNotFoundError):
                            self._add(archive, self.folder, path)

    def _files_to_back_up(self) -> list[Path]:
        found = (
            path for name in self.backed_up for path in (self.folder / name).rglob("*") if path.is_file()
        )
        inside = (path.relative_to(self.folder) for path in found)
        return sorted(path for path in inside if not any(part.startswith(".") for part in path.parts))

    def _add(self, archive: tarfile.TarFile, folder: Path, path: Path) -> None:
        """Sized by the open file, since a checkpoint may be replaced meanwhile."""
        with (folder / path).open("rb") as content:
            member = archive.gettarinfo(arcname=f"{self.role}/{path.as_posix()}", fileobj=content)
            archive.addfile(member, content)

    @classmethod
    def restore(cls, file: Path, root: Path) -> Self:
        folder = root.absolute() / cls.role
        if folder.exists():
            raise UserError(f"{folder} exists already. Restore into a new --home.")
        with new_folder(folder) as scratch:
            scratch.chmod(0o700)
            try:
                with (
                    gzip.open(file) as stream,
                    tarfile.TarFile(fileobj=stream, copybufsize=_AT_A_TIME) as archive,
                ):
                    for member in tracked(archive, "Restoring", 0, "file"):
                        role, _, member.name = member.name.partition("/")
                        if role != cls.role or not member.isfile():
                            raise UserError(f"{file} is not the backup of a {cls.role}.")
                        archive.extract(member, scratch, filter="data")
                    if not stream.read():  # reaches the checksum, past the zeros that end an archive
                        raise EOFError
            except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
                raise UserError(f"{file} is damaged, or not a backup.") from error
            if not (scratch / _STATE).exists():
                raise UserError(f"{file} is not the backup of a {cls.role}.")
            (scratch / _STATE).chmod(0o600)
            staged = cls(scratch)
            staged._after_restore()
            staged.database.close()
        return cls(folder)

    def _after_restore(self) -> None:
        """Allow for what may have happened since the backup, before the folder can be used."""
