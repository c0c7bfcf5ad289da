"""Holds a port's certificate against what its clients were last seen to trust."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from truready.checks.tls import TlsCheck
from truready.checks.tls.handshake import Handshake, Port, look
from truready.checks.tls.old_pods import lack_of
from truready.checks.tls.trusts import Trust, Unread, read_trusts, source_of
from truready.core.events import Checked, Finding, OldPodsCompared, Outcome, Restart
from truready.core.pod import Peer
from truready.runtime.jobs import RETRY, Context, Job, Retries, pause, rest_for, tick
from truready.settings import Address

_PASSING_PAUSE = 2.0
_MOST_PORTS = 12
#: A release may apply its webhook configuration after its pods have started.
_REST_ON_TRIAL = 5.0
#: An open gate only warns. A certificate that no longer fits the bundle brings a reading at once.
_REST_AS_OPEN_GATE = 300.0
#: What a newer bundle could mend.
_BUNDLE_CODES = ("CaNotTrusted", "CaExpired")
_VOID = Finding(Outcome.IDLE, "NotChecked", "not checked yet")
#: The trusts, by their source.
_KEPT = TypeAdapter(dict[str, list[Trust] | None])


def jobs(checks: Sequence[TlsCheck], context: Context) -> Iterator[Job]:
    rest = rest_for(sum(2 if check.webhook else check.needs_api for check in checks))
    ports = {check.tls: Port(Address(context.pod.ip, check.tls)) for check in checks}
    for check in checks:
        yield Job([check], _Prober(check, ports[check.tls], context, rest).run)


class _Prober:
    def __init__(self, check: TlsCheck, port: Port, context: Context, rest: float) -> None:
        self._check, self._context, self._store = check, context, context.store
        self._rest = rest
        self._trusts: list[Trust] | None = None
        with contextlib.suppress(ValueError):
            kept = _KEPT.validate_python(self._store.recall(check.name))
            self._trusts = kept.get(source_of(check))
        self._read_at = -math.inf
        #: The last real answer.
        self._last = _VOID
        self._port = port
        #: The trusts and the old pods that were last compared.
        self._compared: object = None

    async def run(self) -> None:
        retries = Retries(self._check, self._store)
        while True:
            findings = await self._look()
            self._store.post(*(Checked(self._check.name, finding) for finding in findings))
            unsure = (Outcome.UNKNOWN, Outcome.FORBIDDEN)
            self._last = self._last if findings[0].outcome in unsure else findings[0]
            if findings[0].outcome is Outcome.PASS and self._check.needs_api:
                await self._compare()
            await (
                tick(_PASSING_PAUSE)
                if findings[0].outcome is Outcome.PASS
                else pause(retries.next())
            )

    @property
    def _old_pods(self) -> list[Peer]:
        handover = self._store.handover
        return [pod for pod in handover.protected if pod.ip] if handover else []

    async def _compare(self) -> None:
        """Find out whether the old pods still serve this release's webhooks.

        Only on a change, since each call is a line in the old controller's log.
        """
        pods, trusts, handover = self._old_pods, self._trusts or [], self._store.handover
        subjects = trusts, [(pod.name, pod.ready) for pod in pods]
        if handover and handover.needs_proof and subjects != self._compared:
            lack = await lack_of(pods, self._port.address, trusts) if trusts else ""
            self._compared = subjects
            self._store.post(OldPodsCompared(self._check.name, lack))

    async def _look(self) -> list[Finding]:
        """Return the handshake's finding, that of a failed read, or both in that order."""
        handshake = await self._shake()
        rest = _REST_AS_OPEN_GATE if self._store.may_rest(self._check.name) else self._rest
        rest = min(rest, _REST_ON_TRIAL) if self._old_pods else rest
        is_fresh = time.monotonic() - self._read_at < rest
        passes = handshake.finding.outcome is Outcome.PASS
        if not self._check.needs_api or _needs_no_trusts(handshake) or (passes and is_fresh):
            return [handshake.finding]
        known, asked_at = self._trusts, time.monotonic()
        unread = await self._read()
        if self._trusts != known or time.monotonic() - asked_at > RETRY:
            handshake = await self._shake()
        if unread is None or _needs_no_trusts(handshake):
            return [handshake.finding]
        if self._trusts is None:
            is_outdated = self._last.outcome in (Outcome.FAIL, Outcome.CLOSED)
            return [_VOID, unread] if is_outdated else [unread]
        # A rotation changes the bundle first, so an old copy of it must not end a pass.
        if handshake.finding.code in _BUNDLE_CODES and self._last.outcome is Outcome.PASS:
            return [unread]
        return [handshake.finding, unread]

    async def _shake(self) -> Handshake:
        # On the host network those are the node's.
        pod, number = self._context.pod, self._check.tls
        listeners = {} if pod.host_network else self._context.sockets.recent_listeners()
        own = {inode for inode, port in listeners.items() if port == number}
        is_calm = self._last.outcome is Outcome.PASS
        handshake = await look(self._port, self._trusts or [], own, is_calm=is_calm)
        finding = handshake.finding
        if handshake.expiry is not None:
            self._store.expiries[self._check.name] = handshake.expiry
        if finding.outcome is Outcome.CLOSED and listeners and pod.ip and not own:
            ports = ", ".join(map(str, sorted(set(listeners.values()))[:_MOST_PORTS]))
            reason = f"{finding.reason}; the pod listens on {ports}"
            return Handshake(replace(finding, reason=reason))
        return handshake

    async def _read(self) -> Finding | None:
        """Renew the trusts, or return why not."""
        finding = None
        try:
            self._trusts = await read_trusts(self._check, self._context)
            self._read_at = time.monotonic()
        except Unread as unread:
            finding, self._read_at = replace(unread.finding, restart=Restart.NO), -math.inf
            if finding.outcome is Outcome.REFUSED:
                self._trusts = None
        kept = _KEPT.dump_python({source_of(self._check): self._trusts}, mode="json")
        self._store.keep(self._check.name, kept)
        return finding


def _needs_no_trusts(handshake: Handshake) -> bool:
    return handshake.expiry is None or handshake.finding.code in (
        "CertificateExpired",
        "CertificateNotYetValid",
    )
