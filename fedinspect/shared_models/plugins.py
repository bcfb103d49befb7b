"""Python files that register tasks and strategies. Only whoever starts a program can name one."""

import sys
import zlib
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from fedinspect.errors import UserError

LOADED: list[Path] = []


def load_plugin(file: Path) -> None:
    """Run a file, once. Its own mistakes keep their traceback."""
    file = file.resolve()
    if file in LOADED:
        return
    spec = spec_from_file_location(f"fedinspect_plugin_{zlib.crc32(bytes(file)):08x}", file)
    if not (file.is_file() and spec and spec.loader):
        raise UserError(f"The plugin {file} is not a Python file.")
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    LOADED.append(file)
