"""The operator's commands."""

from fedinspect.cli.options import command_group
from fedinspect.cli.server import catalog, coordinator, plants, runs

app = command_group("Run the coordinator, as the neutral operator.")
for command in (
    coordinator.start, runs.add, plants.invite, runs.train, coordinator.status,
    runs.cancel, runs.releases, runs.rollback, plants.revoke,
    coordinator.audit, coordinator.password, coordinator.backup, coordinator.restore, plants.confirm,
    catalog.publish, catalog.unpublish, catalog.catalog, catalog.token, catalog.offer, catalog.credential,
):  # fmt: skip
    app.command()(command)
