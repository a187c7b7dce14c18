"""Keeps servers out of `make quick`: a test that reaches for one fails until it has the `server` mark."""

import os
import sys
from contextlib import contextmanager

import pytest

_NO_CACHE = f"{os.devnull}/this-test-needs-the-server-mark"


@contextmanager
def no_servers():
    """No folder can be made there, so neither the test nor its children find the sandbox's programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", _NO_CACHE)
        patch.setattr(_refuse_programs, "active", True, raising=False)
        yield


def _refuse_programs(event, arguments):
    if event == "subprocess.Popen" and getattr(_refuse_programs, "active", False):
        executable, argv, *_ = arguments
        if str(executable) != sys.executable or "pip" in argv:
            pytest.fail(f"a test that runs {argv} needs @pytest.mark.server")


sys.addaudithook(_refuse_programs)
