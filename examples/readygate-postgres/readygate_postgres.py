"""`postgres`: the database's migrations have reached a version."""

from pathlib import Path
from typing import Annotated

import asyncpg
import msgspec

from sidecar import Address, Broken, Check, Context, NotReady


class Migrated(Check, frozen=True):
    address: Address
    version: Annotated[int, msgspec.Meta(ge=0)]
    database: str = "postgres"
    user: str = "postgres"
    password_file: str = ""
    table: str = "schema_migrations"

    def __post_init__(self) -> None:
        if not all(self.table.split(".")):
            raise ValueError(f"{self.table!r} is not a table; write TABLE or SCHEMA.TABLE")

    def label(self) -> str:
        return f"{self.address}/{self.database}"

    async def probe(self, context: Context) -> None:
        try:
            reached = await self._reached()
        except (ConnectionError, asyncpg.CannotConnectNowError, asyncpg.InvalidCatalogNameError) as error:
            raise NotReady("DatabaseDown", str(error)) from None
        except asyncpg.InvalidAuthorizationSpecificationError as error:
            raise Broken("LoginFailed", str(error), "check `user` and `passwordFile`") from None
        except asyncpg.UndefinedTableError:
            reached = None
        if reached is None or reached < self.version:
            raise NotReady("NotMigrated", f"it is at version {reached}, not {self.version}", "run the migrations")

    async def _reached(self) -> int | None:
        password = Path(self.password_file).read_text().strip() if self.password_file else None
        connection = await asyncpg.connect(
            host=self.address.host, port=self.address.port, database=self.database, user=self.user, password=password
        )
        try:
            table = ".".join('"' + part.replace('"', '""') + '"' for part in self.table.split("."))
            # golang-migrate marks a migration that is still running, or that failed, as dirty.
            clean = "to_jsonb(m)->>'dirty' IS DISTINCT FROM 'true'"
            reached: int | None = await connection.fetchval(f"SELECT max(version::bigint) FROM {table} m WHERE {clean}")
            return reached
        finally:
            connection.terminate()
