"""Plant IT's commands. Each takes a `Home`, from `Home.open(folder, create=True)`."""

from fedinspect.client.agent import Agent
from fedinspect.client.doctor import examine as doctor
from fedinspect.client.home import PlantHome as Home
from fedinspect.client.membership import contribute, join, withdraw
from fedinspect.client.peers import Peer, insist_on_approval, peers, trust
from fedinspect.client.releases import current_release
from fedinspect.client.status import status
from fedinspect.simulation.benefit import compare

__all__ = [
    "Agent",
    "Home",
    "Peer",
    "compare",
    "contribute",
    "current_release",
    "doctor",
    "insist_on_approval",
    "join",
    "peers",
    "status",
    "trust",
    "withdraw",
]
