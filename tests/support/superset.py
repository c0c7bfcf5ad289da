"""Today's JSON may add to a release's, but may lose nothing of it."""


def lost(old, new, path=""):
    """Return what `old` has and `new` lacks. Lists have no order."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            loss
            for key, value in old.items()
            for loss in (
                lost(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key}"]
            )
        ]
    if isinstance(old, list) and isinstance(new, list) and new:
        nearest = (min((lost(item, each, f"{path}[]") for each in new), key=len) for item in old)
        return [loss for losses in nearest for loss in losses]
    if old == new:
        return []
    return [f"{path}: {old!r:.200} became {new!r:.200}"]
