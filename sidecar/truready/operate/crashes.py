"""Finds the new pods that will not start: a crash loop, or an image that cannot be pulled."""

from collections.abc import Sequence
from dataclasses import dataclass

from truready.operate.causes import is_lost_election
from truready.operate.pods import troubles_of
from truready_controller.kube import Json

#: In this many seconds kubelet tries a container, or a pull, three or four times.
_PATIENCE = 40.0
#: A controller may restart once to load a certificate, and once more if its trial is repeated.
_EXITS_OF_A_LOOP = 3
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


@dataclass(frozen=True)
class _FirstSight:
    at: float
    exits: int


class Crashes:
    """Takes successive readings of the new revision's pods, with the time passed in."""

    def __init__(self) -> None:
        #: By the names of the pod and the container.
        self._seen: dict[tuple[str, str], _FirstSight] = {}

    def failure(self, pods: Sequence[Json], now: float) -> str:
        """Return why a pod will not start, or an empty text while it still may."""
        troubled = {
            (pod["name"], container["name"]): (pod, container)
            for pod in pods
            for container in pod.get("unsettled", [])
            if is_troubled(container)
        }
        self._seen = {
            key: self._seen.get(key, _FirstSight(now, container["exits"]))
            for key, (_, container) in troubled.items()
        }
        for key, (pod, container) in troubled.items():
            first, exits = self._seen[key], container["exits"]
            if now - first.at < _PATIENCE:
                continue
            # Earlier exits alone prove nothing: this release may have mended their cause.
            loops = container["isDown"] and exits >= _EXITS_OF_A_LOOP and exits > first.exits
            if container["waiting"] in _NO_IMAGE:
                what = "cannot get its image"
            elif loops and not is_lost_election(pod["cause"]):
                what = f"is in a crash loop, with {exits} exits"
            else:
                continue
            return f"{pod['name']} {what}: {'; '.join(troubles_of(pod))}".removesuffix(": ")
        return ""


def is_troubled(container: Json) -> bool:
    """Whether a container of a report has exited, or has failed to get its image."""
    return bool(container["exits"] or container["waiting"] in _NO_IMAGE)
