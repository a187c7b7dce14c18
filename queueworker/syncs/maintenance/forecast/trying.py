"""The command's forecast, which may try policies that have not been applied."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from queueworker.contract import View
from queueworker.engine.process.context import Context
from queueworker.errors import UsageError, check_known
from queueworker.formats import yamlfile
from queueworker.formats.times import timestamp
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, name_of
from queueworker.reports.fleet import current_view
from queueworker.reports.plan import listed
from ..file import policies
from ..file.config import Config
from ..languages import calendar
from ..policy import manifests
from ..policy.spec import POLICIES, read_spec
from ..policy.visits import Assumed
from ..sync import MaintenanceSync
from .outcome import forecast, of_one_profile, zone_of
from .sharing import share


def try_out(
    context: Context, profile: str | None, paths: list[Path], at: str | None, assume: float, *, all_due: bool
) -> Obj:
    documents = [each for path in paths for each in yamlfile.parse_all(yamlfile.read_bytes(path), str(path))]
    tried, findings = manifests.read(documents or [yamlfile.Document(str(paths[0]))]) if paths else ([], [])
    if findings:
        raise yamlfile.YamlError(*findings)
    sync = MaintenanceSync.of(context.catalog.all)
    view, doubts = _view(context, sync)
    file, doubt = sync.file_for_a_report(view)
    file = _with_stand_ins(file, tried)
    objects = _as_if_applied(tried, view)
    config = policies.with_policies(file, objects)
    if profile is not None:
        check_known("profile", profile, sorted(config.profiles))
    zone = zone_of(
        profile or next(iter([*map(name_of, tried), *config.policies, *config.profiles]), ""), config
    )
    when = None if at is None else _moment(at, zone, view.now)
    found = forecast(
        context.settings, sync, view, file=file, policies=objects, at=when, assume=assume, all_due=all_due
    )
    found["assumed"] += doubts + [doubt] * bool(doubt and context.settings_path and sync.settings.file)
    if not (paths or at or all_due or context.without_redis):
        share(context, found)
    return found if profile is None else of_one_profile(found, profile)


def _view(context: Context, sync: MaintenanceSync) -> tuple[View, list[str]]:
    """Someone who has installed nothing may have no rights in our namespace."""
    try:
        return current_view(context, [sync]), []
    except ApiError as error:
        if error.status != 403:
            raise
    others = {NODES, *(source.resource for source in sync.sources)} - {CONFIG_MAPS}
    doubt = f"nothing is paused; you may not read the ConfigMaps in {context.settings.namespace}"
    return View(listed(context, only=others), context.kube), [doubt]


def _as_if_applied(tried: list[Obj], view: View) -> list[Obj]:
    found = {name_of(each): each for each in view.all(POLICIES)}
    for number, policy in enumerate(tried):
        created = timestamp(view.now + timedelta(seconds=number))
        new = {"metadata": {"name": name_of(policy), "creationTimestamp": created}}
        found[name_of(policy)] = found.get(name_of(policy), new) | {"spec": policy["spec"]}
    return list(found.values())


def _with_stand_ins(file: Config, tried: list[Obj]) -> Config:
    """Where no maintenance file is known, what a policy takes from one is assumed to be there."""
    if file.version:
        return file
    required = (read_spec(policy["spec"])[0].requires for policy in tried)
    checks = {name: Assumed() for expression in required if expression for name in expression.names}
    names = dict.fromkeys(checks, "assumed") | dict(file.type_names)
    return replace(file, checks=checks | dict(file.checks), type_names=names, has_notifiers=False)


def _moment(text: str, zone: tzinfo, now: datetime) -> datetime:
    """A time alone means its next occurrence."""
    with suppress(ValueError):
        local = now.astimezone(zone)
        today = datetime.combine(local.date(), calendar.time_of_day(text), zone)
        return (today + timedelta(days=today < local)).astimezone(UTC)
    with suppress(ValueError, OverflowError):
        given = datetime.fromisoformat(text.strip().upper())
        moment = given.replace(tzinfo=given.tzinfo or zone).astimezone(UTC)
        if abs(moment.year - now.year) <= 50:
            return moment
    raise UsageError(
        f'--at "{text}" is not a time: write it like 22:00, "2026-12-15 22:00" or 2026-12-15T21:00Z'
    )
