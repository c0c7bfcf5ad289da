"""Helm's and Argo CD's hooks: objects that are in a chart's output, but not part of the release."""

from collections.abc import Sequence

from truready.errors import InputError
from truready.manifests.patch import at
from truready.manifests.text.stream import Manifest, Stream

_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook")
#: kubectl runs a hook when the release is applied, which for these is about the right time.
_ON_APPLY = {
    *("pre-install", "post-install", "pre-upgrade", "post-upgrade"),
    *("presync", "sync", "postsync"),
}
#: These undo a release.
_HARMFUL = {
    *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
    *("predelete", "postdelete", "syncfail"),
}
#: Helm 4 puts this on each object that it gives to a post-renderer.
_POST_RENDER_ANNOTATION = "postrenderer.helm.sh/postrender-filename"


def events_of(manifest: Manifest) -> set[str]:
    """Return when a hook is meant to run, in lower case. For any other object that is empty."""
    if not (manifest.kind and "/hook" in manifest.text):  # most need not be parsed
        return set()
    with manifest.blamed():
        listed = (at(manifest.data, ("metadata", "annotations", key)) for key in _ANNOTATIONS)
        return {name.strip().lower() for text in listed if text for name in text.split(",")}


def runs_on_upgrade(manifest: Manifest) -> bool:
    return bool(events_of(manifest) & (_ON_APPLY - {"pre-install", "post-install"}))


def is_post_rendering(streams: Sequence[Stream]) -> bool:
    """Whether Helm 4 has sent the input, and will read the output. Helm 3 sends no hook."""
    return any(_POST_RENDER_ANNOTATION in m.text for stream in streams for m in stream.manifests)


def drop(streams: Sequence[Stream]) -> None:
    """Leave out every hook that is not for an install or an upgrade."""
    for stream in streams:
        for manifest in list(stream.manifests):
            if (events := events_of(manifest)) and not events & _ON_APPLY:
                stream.drop(manifest)


def refuse_harmful(streams: Sequence[Stream]) -> None:
    for manifest in (manifest for stream in streams for manifest in stream.manifests):
        events = events_of(manifest)
        if events & _HARMFUL and not events & _ON_APPLY:
            name = at(manifest.data, ("metadata", "name"))
            raise InputError(
                f"the {manifest.kind} {name} is a {min(events & _HARMFUL)} hook, which kubectl "
                "would run at once; pass --hooks drop to leave such hooks out (`helm template "
                "--no-hooks` loses the install hooks too), or --hooks keep if Argo CD applies "
                "the output, or use Helm's post-renderer"
            )
