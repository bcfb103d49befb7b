"""Shells, and the operator's commands for the catalog. Those take the `Home` of `fedinspect.api.server`."""

from fedinspect.aas.credential import Provider
from fedinspect.aas.offers import Offer
from fedinspect.aas.package import export
from fedinspect.server.catalog.customers import customers, new_token, revoke_token
from fedinspect.server.catalog.offering import issue_credential, register_offer
from fedinspect.server.catalog.publishing import publish, unpublish
from fedinspect.server.catalog.shelf import offers

__all__ = [
    "Offer",
    "Provider",
    "customers",
    "export",
    "issue_credential",
    "new_token",
    "offers",
    "publish",
    "register_offer",
    "revoke_token",
    "unpublish",
]
