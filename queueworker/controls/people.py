"""Who is running a command, and noting what they did."""

import getpass
from contextlib import suppress

from queueworker.engine.process.context import Context
from queueworker.kube.client import Kube
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj, Resource, dig

UNCONFIRMED = " (a local login, which the API server could not confirm)"
_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")


def who(kube: Kube) -> str:
    with suppress(KubeError):
        return str(dig(kube.create(_REVIEWS, {"metadata": {}}), "status", "userInfo", "username"))
    return getpass.getuser() + UNCONFIRMED


def note(context: Context, deed: Obj) -> None:
    """Someone who may only ask for nodes has no right to do this. The watcher then records what it sees."""
    with suppress(KubeError):
        context.pause_switch.note(deed)
