"""The error that users are meant to read."""


class InputError(ValueError):
    """A file or value cannot be used. The message says what was found, what was expected and what to do."""
