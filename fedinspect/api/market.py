"""The customer's commands. Those that keep state take a `Home`, from `Home.open(folder, create=True)`."""

from fedinspect.aas.offers import Offer
from fedinspect.aas.other_models import OtherModel
from fedinspect.client.market.fit import Fit
from fedinspect.client.market.home import MarketHome as Home
from fedinspect.client.market.installing import Taken, download, install, installed, remove, update
from fedinspect.client.market.search import Found, search
from fedinspect.client.market.service import await_release, prepare_local, start_container, status

__all__ = [
    "Fit",
    "Found",
    "Home",
    "Offer",
    "OtherModel",
    "Taken",
    "await_release",
    "download",
    "install",
    "installed",
    "prepare_local",
    "remove",
    "search",
    "start_container",
    "status",
    "update",
]
