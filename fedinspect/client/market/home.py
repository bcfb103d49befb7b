"""A customer's state: what is installed, from where, and whose signature it must bear."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from fedinspect.errors import UserError
from fedinspect.federation.documents import Document
from fedinspect.home import Home
from fedinspect.usecase import Name

_FORMAT_1 = ("CREATE TABLE installs (usecase TEXT PRIMARY KEY, text TEXT NOT NULL)",)
CURRENT = "current"

Secret = Annotated[str | None, Field(repr=False)]


class Service(Document):
    """Where the installed service answers on this machine."""

    port: int
    container: str | None = None
    token: Secret = None


class Install(Document):
    usecase: Name
    publisher: str
    url: str | None = None
    """None if it was carried in as a file."""
    token: Secret = None
    ca: Path | None = None
    service: Service | None = None


class MarketHome(Home):
    role = "market"
    migrations = (_FORMAT_1,)
    backed_up = ("models",)
    first_command = "fedinspect market install"

    def model_folder(self, usecase: str) -> Path:
        """Holds a use case's releases, and a link to the current one that the service watches."""
        return self.folder / "models" / usecase

    def current(self, usecase: str) -> Path:
        return self.model_folder(usecase) / CURRENT

    def service_home(self, usecase: str) -> Path:
        return self.folder / "services" / usecase

    def installs(self) -> dict[str, Install]:
        rows = self.database.run("SELECT usecase, text FROM installs ORDER BY usecase")
        return {usecase: Install.model_validate_json(text) for usecase, text in rows}

    def install(self, usecase: str) -> Install:
        installs = self.installs()
        if usecase not in installs:
            raise UserError(f"'{usecase}' is not installed, but: {', '.join(installs) or 'nothing yet'}.")
        return installs[usecase]

    def keep(self, install: Install) -> None:
        self.database.run(
            "INSERT OR REPLACE INTO installs VALUES (?, ?)", install.usecase, install.model_dump_json()
        )
