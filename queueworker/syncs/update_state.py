"""The annotations by which OpenShift's machine-config operator follows a node's update."""

PREFIX = "machineconfiguration.openshift.io/"
MAX_REASON = 2000  # an error that quotes the Node would otherwise grow until it blocks all annotations


def working() -> dict[str, str]:
    return _annotations(state="Working")


def done(config: str) -> dict[str, str]:
    return _annotations(state="Done", currentConfig=config, reason="")


def degraded(reason: str) -> dict[str, str]:
    return _annotations(state="Degraded", reason=reason[:MAX_REASON])


def ssh_accessed() -> dict[str, str]:
    return _annotations(ssh="accessed")


def _annotations(**values: str) -> dict[str, str]:
    return {PREFIX + key: value for key, value in values.items()}
