"""Has Helm apply a release once it has been reviewed, and knows which revision that has made."""

import asyncio
import json
import re
import secrets

from truready.errors import InputError
from truready.kube.command_api import CommandApi
from truready.operate.helm import crd_changes
from truready.operate.helm.arguments import flag_of
from truready.operate.helm.crd_changes import CrdChanges
from truready.operate.helm.post_renderer import run_with_post_renderer
from truready.operate.helm.process import Result
from truready.operate.helm.program import Helm
from truready.operate.helm.review import Review, Reviewed
from truready.operate.helm.screen import Screen
from truready.operate.releases import History

#: A label of Helm's record. Of two commands that race for a revision, it shows which has won.
_RUN = "truready.dev/run"
#: How long trials need is known only once Helm runs. So it gets this, and is stopped sooner.
_HELMS_TIMEOUT = "--timeout=1h"
_TEMPLATE_FAILED = re.compile(r"execution error at|error calling|nil pointer")
#: Helm 4 logs its error, and then prints it again.
_LOGGED_FAILURE = re.compile(r'level=WARN msg="upgrade failed"')


class _CrdsComeFirst(Exception):
    """Ends a run of Helm whose release has passed its review, but has CRDs to write."""

    def __init__(self, changes: CrdChanges) -> None:
        self.changes = changes


class Applying:
    def __init__(
        self, helm: Helm, api: CommandApi, screen: Screen, review: Review, history: History
    ) -> None:
        if not flag_of(helm.verb, "--labels"):
            raise InputError("truready needs Helm 3.13 or later, to tell its revision from others")
        self._helm, self._api, self._screen, self._review = helm, api, screen, review
        self._label = f"{_RUN}={secrets.token_hex(8)}"
        #: The number that Helm will give to the release.
        self.revision = max(history, default=0) + 1
        #: It is set once Helm has the manifests. Until then, Helm has made no revision.
        self.reviewed = asyncio.Future[Reviewed]()
        #: What Helm has said so far in a run that may yet be given up.
        self._held: list[tuple[str, bool]] = []

    async def run(self) -> Result:
        """Run Helm, and return its result.

        Raises InputError if the review stops the release.

        Helm writes crds/ before it calls a post-renderer. So where there may be CRDs to write, it
        first runs without them, and is run again once they have been found safe.
        """
        if self._review.may_write_crds and not self._helm.flag("--dry-run"):
            try:
                done = await self._run_helm(without_crds=True)
                changes = await self._if_crds_are_missing(done)
                if not changes.missing:
                    return self._ended(done)
                # Helm 4 would create them too, but may render before they are served.
                crds = changes.missing | changes.by_us
            except _CrdsComeFirst as first:
                crds = first.changes.by_us
            await crd_changes.apply(self._api, crds)
            for name in crds:
                self._screen.say(f"truready: crd/{name} has been applied.")
        return self._ended(await self._run_helm(without_crds=False))

    async def _if_crds_are_missing(self, done: Result) -> CrdChanges:
        """Return the CRDs to create, if Helm may have failed for lack of them.

        A chart's templates can demand its CRDs. No other failure is a reason to write them.
        """
        if self.reviewed.done() or not _TEMPLATE_FAILED.search(done.error):
            return CrdChanges()
        return await self._review.of_crds_alone()

    async def _run_helm(self, *, without_crds: bool) -> Result:
        async def edit(rendered: bytes) -> bytes:
            reviewed = await self._review.of(rendered)
            if max(await self._helm.history(), default=0) != self.revision - 1:
                raise InputError(
                    f"another command has just changed the release {self._helm.release}, so this "
                    "one has made no release; run it again when the other has finished"
                )
            if without_crds and reviewed.crd_changes.names:
                raise _CrdsComeFirst(reviewed.crd_changes)
            if not self._helm.flag("--dry-run"):
                self._review.say_how_long(reviewed)
                await self._review.try_failed_revisions_again(reviewed)
            self.reviewed.set_result(reviewed)
            self._let_out()
            return reviewed.manifests

        self._held.clear()
        flags = [f"--labels={self._label}", *["--skip-crds"] * without_crds]
        flags += [] if self._helm.timeout else [_HELMS_TIMEOUT]
        return await run_with_post_renderer(self._helm, flags, edit, self._hear)

    def _hear(self, line: str, is_error: bool) -> None:
        if is_error and _LOGGED_FAILURE.match(line):
            return
        self._held.append((line, is_error))
        if self.reviewed.done():
            self._let_out()

    def _let_out(self) -> None:
        for line, is_error in self._held:
            self._screen.say(line, err=is_error)
        self._held.clear()

    def _ended(self, done: Result) -> Result:
        self._let_out()
        return done

    async def is_current(self) -> bool:
        """Whether this command has made a revision, and that is still the release's last.

        A later revision inherits the label, and a rival's can have the number. So both must fit.
        """
        if not self.reviewed.done():
            return False
        flags = (f"--filter=^{re.escape(self._helm.release)}$", f"--selector={self._label}")
        states = ("--deployed", "--failed", "--pending")
        listed = json.loads(await self._helm.read("list", *flags, *states, "--output=json"))
        return [int(entry["revision"]) for entry in listed] == [self.revision]
