"""Plant IT's commands. The line adds `run` and `approve`."""

from fedinspect.cli.client import keys, membership, reports
from fedinspect.cli.client.options import Ca, Proxy
from fedinspect.cli.options import command_group

__all__ = ["Ca", "Proxy", "app"]

app = command_group("Take part as a plant.")
for command in (
    membership.join, membership.contribute, membership.withdraw, reports.status, reports.doctor,
    reports.compare, keys.peers, keys.trust, membership.backup, membership.restore,
):  # fmt: skip
    app.command()(command)
