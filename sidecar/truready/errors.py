"""The one kind of error that a command shows without a traceback."""


class InputError(Exception):
    """Something that the user gave, or the place it runs in, cannot be used. Exit status 2."""
