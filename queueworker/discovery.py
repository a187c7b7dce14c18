"""Finds the cluster's install for a command, so that a kubeconfig is all that a person needs.

It trusts only what takes a cluster's admin to write: the chart's ClusterRole, and the claim in kube-system.
"""

import os
from base64 import b64decode
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import click

from queueworker import registry
from queueworker.engine.process import in_force
from queueworker.engine.process.context import Context
from queueworker.engine.process.tenure import ABOUT_THE_INSTALL, Install, read_claim
from queueworker.engine.store.connection import NoRedis, OffLimits, OutOfReach, Route
from queueworker.errors import QueueworkerError, UsageError, did_you_mean
from queueworker.kube import forward
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import (
    CLUSTER_ROLES,
    CONFIG_MAPS,
    LEASES,
    Obj,
    Resource,
    dig,
    json_annotation,
    name_of,
)

_SECRETS = Resource("v1", "secrets")
_VIEWER_ROLES = "app.kubernetes.io/name=queueworker,app.kubernetes.io/component=viewer"
_FILES = ("settings.yaml", "maintenance.yaml", "init.yaml")


def connect(install: str | None = None, **given: str | None) -> Context:
    """Like `registry.connect`, but what neither a flag nor a variable names comes from the install."""
    context, wanted = registry.connect(**given), install or os.environ.get("QUEUEWORKER_INSTALL")
    if context.settings_path:
        if install and not Install.parse(install).is_same(context.install):
            raise UsageError(f"{context.settings_path} is for the namespace {context.install}, not {install}")
        context.find_redis = partial(_redis_of, context)
    else:
        try:
            context = _with_the_installs_settings(context, wanted)
        except QueueworkerError as error:
            # Redis alone can answer some questions, and someone may have rights on our namespace alone.
            if wanted or not (context.redis_url or getattr(error, "status", 0) == 403):
                raise
            context.find_redis = partial(_redis_of, context)
    with suppress(UsageError):  # The command will say what is wrong with the kubeconfig, if it needs one.
        context.kube.if_forbidden = partial(_ask_for_a_role, context.install)
    return context


def _with_the_installs_settings(plain: Context, wanted: str | None) -> Context:
    kube = plain.kube
    kube.if_forbidden = partial(_ask_for_a_role, None)
    if not (install := _choose(kube, wanted)):
        return plain
    kube.if_forbidden = partial(_ask_for_a_role, install)
    if install.name:
        if not (found := kube.get(CONFIG_MAPS, id := f"{install.namespace}/{install.name}-settings")):
            raise UsageError(f"the install {install} has lost its ConfigMap {id}; run `helm upgrade`")
        texts = found.get("data") or {}
    else:
        texts = {_FILES[0]: in_force.read(kube, install.namespace, "settings")}
    resources = ExitStack()
    folder = Path(resources.enter_context(TemporaryDirectory(prefix="queueworker-")))
    for name in (name for name in _FILES if texts.get(name)):
        (folder / name).write_bytes(texts[name].encode())
    connect_with = partial(
        registry.connect, folder / _FILES[0], plain.kubeconfig, plain.kube_context, plain.redis_url
    )
    try:
        context = connect_with()
    except UsageError as error:  # A pause must still be possible, and that needs only the namespace.
        cause = str(error).splitlines()[0].replace(f"{folder}/", "")
        click.echo(f"queueworker: warning: the install's settings do not load here: {cause}", err=True)
        (folder / _FILES[0]).write_text(f"namespace: '{install.namespace}'")
        context = connect_with()
    context.kube, context.install, context.is_outside, context.resources = kube, install, True, resources
    context.find_redis = partial(_redis_of, context)
    in_force.lend(context, always=True)
    return context


def _charts(kube: Kube) -> dict[Install, Obj]:
    roles = kube.items(CLUSTER_ROLES, labelSelector=_VIEWER_ROLES)
    return {
        Install(*name_of(role).removesuffix("-viewer").split(":", 1)): about
        for role in roles
        if (about := json_annotation(role, ABOUT_THE_INSTALL))
    }


def _choose(kube: Kube, wanted: str | None) -> Install | None:
    """Unless one is named, the install that has the cluster goes before dry runs and those that wait."""
    found, (_, holder) = list(_charts(kube)), read_claim(kube)
    is_by_hand = holder and not holder.name and not any(map(holder.is_same, found))
    if (
        holder
        and is_by_hand
        and (not found or dig(kube.get(LEASES, holder.writer_lease), "spec", "holderIdentity"))
    ):
        found.append(holder)
    named = Install.parse(wanted) if wanted else holder
    chosen = [each for each in found if named and each.is_same(named)] or ([] if wanted else found)
    names = list(map(str, found))
    if wanted and not chosen:
        listed = f"; there is {', '.join(names)}" if names else ""
        raise UsageError(f'{kube.host} has no install "{wanted}"{did_you_mean(wanted, names)}{listed}')
    if len(chosen) > 1:
        raise UsageError(f"there are the installs {' and '.join(map(str, chosen))}; choose with --install")
    return next(iter(chosen), None)


def _redis_of(context: Context) -> Route:
    try:
        kube = context.kube
        charts = [
            (install, about) for install, about in _charts(kube).items() if install.is_same(context.install)
        ]
    except UsageError:
        return Route(None)
    except ApiError as error:
        raise NoRedis(
            f"REDIS_URL is not set, and the install's Redis cannot be looked up: {error}"
        ) from error
    if len(charts) != 1:
        return Route(None)
    [(install, about)] = charts

    def secret(name: str, key: str) -> str:
        if not (value := dig(kube.get(_SECRETS, f"{install.namespace}/{name}"), "data", key)):
            raise OutOfReach(
                f"cannot reach Redis: the Secret {install.namespace}/{name} has no {key}; check it"
            )
        return b64decode(value).decode().strip()

    try:
        url = about["url"].format(secret(about["secret"], about["key"]))
        authority = secret(about["caSecret"], "ca.crt") if about.get("caSecret") else None
        dial = None
        with suppress(ValueError):  # Sentinels name the primary themselves, so they are asked directly.
            if "sentinel" not in (address := urlsplit(url)).scheme:
                dial = forward.way_to(kube, address.hostname or "", address.port or 6379, install.namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        remedy = _ask_for_a_role(install, "POST")
        raise OffLimits(
            f"you may not reach Redis, since that is as good as changing Nodes; {remedy}"
        ) from error
    return Route(url, dial, authority)


def _ask_for_a_role(install: Install | None, method: str) -> str:
    kind = "viewer" if method == "GET" else "operator"
    role = (install if install and install.name else Install("NAMESPACE", "queueworker")).role(kind)
    return f"ask for the {kind} role: the ClusterRole and the Role {role} (docs/reference/helm.md#people)"
