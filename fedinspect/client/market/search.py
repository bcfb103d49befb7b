"""Finding the offers that suit a customer."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedinspect.aas.offers import Offer, newest, newest_first
from fedinspect.aas.other_models import OtherModel
from fedinspect.client.market.catalog import Catalog
from fedinspect.errors import UserError
from fedinspect.federation.signing import parse_fingerprint

if TYPE_CHECKING:
    from fedinspect.client.market.fit import Fit


@dataclass(frozen=True)
class Found:
    offer: Offer | OtherModel
    fit: "Fit | None"
    """None when no data was given."""


def search(
    url: str,
    *,
    task: str | None = None,
    classes: Sequence[str] = (),
    data: Path | None = None,
    renames: Mapping[str, str] | None = None,
    all_versions: bool = False,
    publisher: str | None = None,
    ca: Path | None = None,
) -> list[Found]:
    """Return the newest release of each use case that matches; those that fit the data first.

    Other makers' models come last. The catalog learns neither the task, the classes nor the data.
    """
    if data and not data.exists():
        raise UserError(f"{data} does not exist.")
    publisher = parse_fingerprint(publisher) if publisher else None
    task = task.strip().lower() if task else None
    with closing(Catalog(url, publisher=publisher, ca=ca)) as catalog:
        offers = [offer for offer in catalog.offers() if publisher in (None, offer.publisher)]
        others = [] if task or publisher else catalog.other_models(offers)
    listed: list[Offer | OtherModel] = [*(newest_first if all_versions else newest)(offers), *others]
    listed = [offer for offer in listed if offer.matches(task, classes)]
    if not data:
        return [Found(offer, None) for offer in listed]
    from fedinspect.client.market.fit import Fitting

    fitting = Fitting(data, renames or {})
    fits = [(offer, fitting.fit(offer)) for offer in listed]
    return [Found(*pair) for pair in sorted(fits, key=lambda pair: not pair[1].fits)]
