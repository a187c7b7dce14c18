"""Hands one write to the writer and waits for its own result."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from redis import RedisError, ResponseError

from queueworker import errors
from queueworker.contract.writes import Write
from queueworker.engine.process.context import Context
from queueworker.engine.queue.mailboxes import Ticket
from queueworker.engine.store.processes import Processes
from queueworker.errors import QueueworkerError, UsageError, WriteFailed, WriteOutcomeUnknown, WriteWithdrawn
from queueworker.formats.times import format_duration
from queueworker.formats.words import storable
from queueworker.kube.objects import NODES, Obj, uid_of
from queueworker.kube.patches import annotating
from queueworker.logs import describe
from queueworker.registry import PathLike, connect

_LOOK_FOR_ROOM_EVERY = 0.05
_LEAST_PATIENCE = 5  # Beyond this, no request may take longer than the whole call.
_MAY_LAND = "the write may have landed, or may still land"


class Caller:
    def __init__(
        self,
        *,
        timeout: float = 30,
        settings: PathLike | None = None,
        kubeconfig: PathLike | None = None,
        context: str | None = None,
        redis_url: str | None = None,
        _connected: Context | None = None,  # A command has found its install already.
    ) -> None:
        """`timeout` is in seconds, for each call. The rest default to the CLI's environment variables."""
        if not (math.isfinite(timeout) and 0 < timeout <= 86400):
            raise UsageError("the timeout must be more than 0 and at most 86400 seconds")
        self._timeout = timeout
        self._context = _connected or connect(settings, kubeconfig, context, redis_url)
        self._context.patience = max(timeout, _LEAST_PATIENCE)

    def close(self) -> None:
        self._context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _annotate(self, node_name: str, annotations: Mapping[str, str | None], cause: str) -> None:
        self._send(node_name, {key: value and storable(value) for key, value in annotations.items()}, cause)

    def _send(self, node_name: str, annotations: dict[str, str | None], cause: str) -> None:
        deadline = time.monotonic() + self._timeout
        try:
            self._context.verify()
            node = self._find(node_name)
        except (UsageError, WriteFailed):
            raise
        except (QueueworkerError, RedisError) as error:
            raise WriteFailed(node_name, describe(error)) from error
        write = Write(node=node_name, uid=uid_of(node), patch=annotating(annotations), cause=cause)
        try:
            self._submit(write, deadline)
            ticket = self._await(write, deadline)
        except KeyboardInterrupt:
            with suppress(RedisError):
                self._context.mailboxes.ticket(write, withdraw=True)
            raise
        self._conclude(write, ticket)

    def _find(self, name: str) -> Obj:
        if name and "/" not in name and (node := self._context.kube.get(NODES, name)):
            return node
        suggestion = errors.did_you_mean(name, self._context.snapshots.ids(NODES))
        raise WriteFailed(name, f"no such node{suggestion}; `kubectl get nodes` lists them")

    def _submit(self, write: Write, deadline: float) -> None:
        limit = self._context.settings.writer.queue_limit
        try:
            while not self._context.mailboxes.submit(write, limit, deadline - time.monotonic()):
                if time.monotonic() + _LOOK_FOR_ROOM_EVERY >= deadline:
                    raise self._withdrawn(write, f"the queue stayed full ({limit} writes, writer.queueLimit)")
                time.sleep(_LOOK_FOR_ROOM_EVERY)
        except ResponseError as error:
            raise WriteFailed(write.node, describe(error)) from error
        except RedisError:
            pass  # Only the reply may have been lost, and the ticket will tell.

    def _await(self, write: Write, deadline: float) -> Ticket | None:
        mailboxes = self._context.mailboxes
        while True:
            remaining = deadline - time.monotonic()
            try:
                if remaining > 0:
                    mailboxes.wait(write, min(remaining, 1))
                ticket = mailboxes.ticket(write, withdraw=remaining <= 0)
                if ticket is None or ticket.reply or remaining <= 0:
                    return ticket
            except RedisError as error:
                if remaining <= 0:
                    raise WriteOutcomeUnknown(write.node, f"{describe(error)}; {_MAY_LAND}") from error
                time.sleep(0.1)

    def _conclude(self, write: Write, ticket: Ticket | None) -> None:
        if ticket is None:
            raise WriteOutcomeUnknown(write.node, f"Redis was restarted or emptied meanwhile; {_MAY_LAND}")
        if ticket.reply == "landed":
            return
        if ticket.in_doubt:
            raise WriteOutcomeUnknown(write.node, f"{ticket.error or 'no answer in time'}; {_MAY_LAND}")
        if ticket.reply:
            raise WriteFailed(write.node, str(ticket.error))
        raise self._withdrawn(write, ticket.error or self._why_not_reached())

    def _withdrawn(self, write: Write, why: str) -> WriteWithdrawn:
        waited = format_duration(self._timeout)
        return WriteWithdrawn(write.node, f"timed out after {waited}: {why}; the write was withdrawn")

    def _why_not_reached(self) -> str:
        with suppress(RedisError):
            if not any(p.role == "writer" and p.leading for p in Processes(self._context.redis).alive()):
                return "no writer is leading (start one with `queueworker write`)"
        return "the writer did not get to it (see `queueworker status`)"
