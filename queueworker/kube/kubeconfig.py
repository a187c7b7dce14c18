"""A kubeconfig, read as kubectl reads it.

The kubernetes library's loader merges files differently and skips what it does not know, so it can
end up at another cluster, or as another user, than kubectl.
"""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, Base64Bytes, ConfigDict, Field, ValidationError

from queueworker.errors import UsageError, did_you_mean
from queueworker.formats.schema import Section, problems, unknown_keys
from queueworker.formats.yamlfile import Document, Location, parse, read_bytes

S = TypeVar("S", bound=Section)
File = Annotated[str, AfterValidator(lambda path, info: path and str(info.context / path))]
Command = Annotated[str, AfterValidator(lambda path, info: str(info.context / path) if "/" in path else path)]

REMEDY = "correct the kubeconfig, or choose another --context"


class Plugin(Section):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: Command
    args: tuple[str, ...] = ()
    env: tuple[dict[Literal["name", "value"], str], ...] = ()
    install_hint: str = "install it"
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class _Entry(Section):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))
    extensions: tuple[dict[str, Any], ...] = ()


class Cluster(_Entry):
    server: str
    certificate_authority: File = ""
    certificate_authority_data: Base64Bytes = b""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    proxy_url: str = ""
    disable_compression: bool = False

    def authority(self) -> bytes:
        return either("certificate-authority", self.certificate_authority, self.certificate_authority_data)


class User(_Entry):
    token: str = ""
    token_file: File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: File = ""
    client_certificate_data: Base64Bytes = b""
    client_key: File = ""
    client_key_data: Base64Bytes = b""
    exec: Plugin | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = Field({})


class _Context(_Entry):
    cluster: str
    user: str = ""
    namespace: str = ""


class _File(_Entry):
    current_context: str = ""
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
    contexts: tuple[dict[str, Any], ...] = ()


class Choice(NamedTuple):
    context: str | None  # A pod's service account has none.
    user_name: str
    cluster: Cluster
    user: User


def either(name: str, file: str, data: bytes) -> bytes:
    if file and data:
        raise ValueError(f"it has both {name} and {name}-data")
    return read_bytes(Path(file)) if file else data


def choose(kubeconfig: str | None, context: str | None) -> Choice:
    """Of several files, the first to set the current context, or to define a name, wins."""
    listed = kubeconfig or "~/.kube/config"
    paths = [path for part in listed.split(os.pathsep) if part and (path := Path(part).expanduser()).exists()]
    entries: dict[str, dict[str, tuple[Document, Location, Any]]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        document = parse(read_bytes(path), str(path))
        file = _checked(_File, document, (), document.data)
        context = context or file.current_context
        for kind, known in entries.items():
            for index, item in enumerate(getattr(file, f"{kind}s")):
                name, at = str(item.get("name", "")), (f"{kind}s", index)
                if name in known and known[name][0] is document:
                    raise UsageError(document.describe(at, f'a second {kind} "{name}"; keep only one'))
                known.setdefault(name, (document, (*at, kind), item.get(kind)))
    if not (kubeconfig or context or entries["context"]) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _service_account()
    if not paths:
        raise UsageError(f"no kubeconfig at {listed}; set KUBECONFIG or pass --kubeconfig")
    if not context:
        raise UsageError(f"no current-context in {listed}; pass --context, or `kubectl config use-context`")

    def entry(model: type[S], kind: str, name: str) -> S:
        if name not in entries[kind]:
            raise UsageError(f'no {kind} "{name}" in {listed}{did_you_mean(name, entries[kind])}; {REMEDY}')
        document, at, data = entries[kind][name]
        for where, unknown in unknown_keys(model, data, at):
            raise UsageError(document.describe(where, f"unsupported or {unknown}; {REMEDY}"))
        return _checked(model, document, at, data)

    chosen = entry(_Context, "context", context)
    user = entry(User, "user", chosen.user) if chosen.user else User()
    return Choice(context, chosen.user, entry(Cluster, "cluster", chosen.cluster), user)


def _checked(model: type[S], document: Document, at: Location, data: Any) -> S:
    try:
        return model.model_validate(data or {}, context=Path(document.name).absolute().parent)
    except ValidationError as error:  # It is not chained, because it quotes the file's secrets.
        raise UsageError(f"{document.describe(*next(problems(error, at)))}; {REMEDY}") from None


def _service_account() -> Choice:
    from kubernetes.client import Configuration  # The import is slow, and only a pod needs it.
    from kubernetes.config import ConfigException, incluster_config

    try:
        incluster_config.load_incluster_config(found := Configuration())
    except ConfigException as error:
        raise UsageError(f"cannot use the pod's service account: {error} Mount its token") from error
    cluster = Cluster.model_construct(server=found.host, certificate_authority=found.ssl_ca_cert)
    return Choice(None, "", cluster, User.model_construct(token_file=incluster_config.SERVICE_TOKEN_FILENAME))
