"""A sidecar that makes a controller's Pod Ready only when the controller can do its job."""

__version__ = "0.3.0"
#: The sidecar's image, without its tag. The release workflow sets it, for a published build.
IMAGE_REPOSITORY = ""
