"""Pretrained backbones: the product's only download, made once on the machine that starts a run."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from fedinspect.errors import UserError
from fedinspect.progress import log

_FILE = "model.safetensors"


def timm_weights(name: str) -> Path:
    """Return the file of a timm model. The hub is not asked once the file is in the cache."""
    cached = try_to_load_from_cache(f"timm/{name}", _FILE)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading the pretrained weights timm/%s from huggingface.co.", name)
    try:
        return Path(hf_hub_download(f"timm/{name}", _FILE))
    except Exception as error:
        raise UserError(
            f"The pretrained weights could not be downloaded. Fetch {_FILE} from "
            f"huggingface.co/timm/{name} elsewhere and pass it with --weights, "
            "or set 'pretrained: false' in the use case."
        ) from error
