"""Checks a KubeletConfiguration: its kind and version, its fields' types and ranges, and how they combine."""

import json
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from queueworker.errors import did_you_mean
from queueworker.formats import yamlfile
from queueworker.formats.times import parse_duration

API_VERSION, KIND = "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"
DEFAULT = f"apiVersion: {API_VERSION}\nkind: {KIND}\n"

_HEADER = {"apiVersion": API_VERSION, "kind": KIND}
_Rule = tuple[str, Callable[[Any], bool]]


def _whole(least: int = 0, most: int = 2**31 - 1) -> _Rule:
    def fits(value: Any) -> bool:
        return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most

    return f"a whole number from {least} to {most}", fits


def _one_of(*choices: str) -> _Rule:
    return f"one of {', '.join(choices)}", lambda value: value in ("", *choices)


def _is_duration(value: Any) -> bool:
    with suppress(ValueError):
        return isinstance(value, str) and parse_duration(value) >= 0
    return False


def _is_grace(value: Any) -> bool:
    return _is_duration(value) and not 0 < parse_duration(value) < 1


def _all(kind: type, values: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


_RULES: dict[_Rule, str] = {
    ("true or false", lambda v: isinstance(v, bool)): """
        cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach
        enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
        enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn kernelMemcgNotification
        localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings
        protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault serializeImagePulls
        serverTLSBootstrap singleProcessOOMKill""",
    ("text", lambda v: isinstance(v, str)): """
        address cgroupRoot clusterDomain containerLogMaxSize containerRuntimeEndpoint contentType
        healthzBindAddress imagePullCredentialsVerificationPolicy imageServiceEndpoint
        kubeReservedCgroup kubeletCgroups podCIDR podLogsDir providerID reservedSystemCPUs resolvConf
        showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups systemReservedCgroup
        tlsCertFile tlsMinVersion tlsPrivateKeyFile volumePluginDir""",
    ("a duration like 30s", _is_duration): """
        containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod
        evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency imageMaximumGCAge
        imageMinimumGCAge nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout
        streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod""",
    ("0s, or a duration of 1s or more", _is_grace): "shutdownGracePeriod shutdownGracePeriodCriticalPods",
    ("a list of text", lambda v: isinstance(v, list) and _all(str, v)): """
        allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist
        tlsCipherSuites""",
    ("a mapping to quoted text", lambda v: isinstance(v, dict) and _all(str, v.values())): """
        cpuManagerPolicyOptions evictionHard evictionMinimumReclaim evictionSoft evictionSoftGracePeriod
        kubeReserved qosReserved systemReserved topologyManagerPolicyOptions""",
    ("a mapping to true or false", lambda v: isinstance(v, dict) and _all(bool, v.values())): "featureGates",
    ("a mapping", lambda v: isinstance(v, dict)): """
        authentication authorization crashLoopBackOff logging memorySwap staticPodURLHeader tracing
        userNamespaces""",
    ("a list", lambda v: isinstance(v, list)): """
        registerWithTaints reservedMemory shutdownGracePeriodByPodPriority""",
    ("a number above 0, up to 1", lambda v: isinstance(v, int | float) and 0 < v <= 1): """
        memoryThrottlingFactor""",
    _whole(): """
        containerLogMaxWorkers eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxPods
        nodeLeaseDurationSeconds podsPerCore registryBurst registryPullQPS""",
    _whole(1): "maxParallelImagePulls",
    _whole(2): "containerLogMaxFiles",
    _whole(-1): "nodeStatusMaxImages",
    _whole(-(2**31)): "evictionMaxPodGracePeriod",
    _whole(-1, 2**63 - 1): "podPidsLimit",
    _whole(0, 2**63 - 1): "maxOpenFiles",
    _whole(0, 31): "iptablesDropBit iptablesMasqueradeBit",
    _whole(0, 99): "imageGCLowThresholdPercent",
    _whole(1, 100): "imageGCHighThresholdPercent",
    _whole(0, 65535): "healthzPort port readOnlyPort",
    _whole(-1000, 1000): "oomScoreAdj",
    _one_of("cgroupfs", "systemd"): "cgroupDriver",
    _one_of("none", "static"): "cpuManagerPolicy",
    _one_of("None", "Static"): "memoryManagerPolicy",
    _one_of("container", "pod"): "topologyManagerScope",
    _one_of("none", "best-effort", "restricted", "single-numa-node"): "topologyManagerPolicy",
    _one_of("promiscuous-bridge", "hairpin-veth", "none"): "hairpinMode",
    _one_of("Get", "Cache", "Watch"): "configMapAndSecretChangeDetectionStrategy",
}
FIELDS = {name: rule for rule, names in _RULES.items() for name in names.split()}

# What the kubelet asks of two fields together: the first, the demand, the second, and the test.
_PAIRS: tuple[tuple[str, str, str, Callable[[Any, Any], bool]], ...] = (
    ("imageGCLowThresholdPercent", "must be less than", "imageGCHighThresholdPercent", operator.lt),
    (
        "imageMaximumGCAge",
        "must be 0s or longer than",
        "imageMinimumGCAge",
        lambda most, least: not 0 < parse_duration(most) <= parse_duration(least),
    ),
    (
        "shutdownGracePeriodCriticalPods",
        "must not be longer than",
        "shutdownGracePeriod",
        lambda critical, total: parse_duration(critical) <= parse_duration(total),
    ),
    (
        "shutdownGracePeriodByPodPriority",
        "cannot be combined with",
        "shutdownGracePeriod",
        lambda by_priority, total: not (by_priority and parse_duration(total)),
    ),
    (
        "maxParallelImagePulls",
        "cannot be above 1 with",
        "serializeImagePulls",
        lambda pulls, serialize: pulls == 1 or not serialize,
    ),
)
_KUBELET_DEFAULTS = {
    "imageGCLowThresholdPercent": 80,
    "imageGCHighThresholdPercent": 85,
    "imageMaximumGCAge": "0s",
    "imageMinimumGCAge": "2m",
    "shutdownGracePeriod": "0s",
    "shutdownGracePeriodCriticalPods": "0s",
    "shutdownGracePeriodByPodPriority": [],
    "maxParallelImagePulls": 1,
    "serializeImagePulls": True,
}


@dataclass(frozen=True)
class Inspection:
    failed_to: Literal["parse", "validate"] | None = None
    errors: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # Whether these are errors depends on the node's own config.
    line: int = 1  # Of the first error, where that is known.

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.unknown + self.doubts


@lru_cache(maxsize=32)  # A whole fleet shares a few configs.
def inspect(text: str) -> Inspection:
    try:
        config = _parse(text)
    except yamlfile.YamlError as error:
        return Inspection("parse", (str(error),), line=error.findings[0].line)
    if not isinstance(config, dict):
        return Inspection("parse", ("the key kubelet is missing or empty, or holds no mapping",))
    given = {name: config[name] for name in FIELDS if config.get(name) is not None}
    wrong = [name for name, value in given.items() if not FIELDS[name][1](value)]
    clashes = list(_clashes(given, wrong))
    errors = (
        *(f"{name} must be {wanted}" for name, wanted in _HEADER.items() if config.get(name) != wanted),
        *(f"{name} must be {FIELDS[name][0]}" for name in wrong),
        *(text for text, assumed in clashes if not assumed),
    )
    doubts = tuple(
        f"{text}; set {assumed} too, unless each node's own config changes that default"
        for text, assumed in clashes
        if assumed
    )
    known = {*FIELDS, *_HEADER}
    unknown = [ascii(name[:80])[1:-1] for name in config if name not in known]
    warnings = tuple(f"unknown field {name}{did_you_mean(name, FIELDS)}" for name in unknown[:20])
    return Inspection("validate" if errors else None, errors, warnings, doubts)


def _parse(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text.removeprefix("\ufeff"))  # JSON may be indented with tabs, and YAML may not.
    return yamlfile.parse(text.encode(), "kubelet").data


def _clashes(given: dict[str, Any], wrong: list[str]) -> Iterator[tuple[str, str | None]]:
    """Give each pair that does not fit, and the field for which the kubelet's default was assumed, if any."""
    values = _KUBELET_DEFAULTS | given

    def shown(name: str) -> str:
        return name if isinstance(values[name], list) else f"{name} ({str(values[name]).lower()[:40]})"

    for first, demand, second, fits in _PAIRS:
        if first not in wrong and second not in wrong and not fits(values[first], values[second]):
            assumed = next((name for name in (first, second) if name not in given), None)
            yield f"{shown(first)} {demand} {shown(second)}", assumed
