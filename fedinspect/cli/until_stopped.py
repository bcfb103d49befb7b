"""Running until told to stop."""

import os
import signal
import sys
from collections.abc import Callable

from fedinspect.errors import UserError
from fedinspect.progress import show_progress
from fedinspect.terminal import printable


def run_service(serve: Callable[[], None], stop: Callable[[], None]) -> None:
    """Stop on SIGTERM or Ctrl-C, without waiting for a round that is being computed.

    State is safe at any moment. Python's usual exit would abort inside torch's threads.
    """
    show_progress(timestamps=True)
    for signalled in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signalled, lambda *_: stop())
    code = 0
    try:
        serve()
    except UserError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
