"""Errors that reach the user as one message. Anything else that escapes a command is a bug."""


class BadInput(ValueError):
    """The user's arguments, settings or file are wrong: say how, and exit with status 2."""


class Failure(Exception):
    """Going on is impossible or would miscount: name the cause and the way out, and exit with status 1."""
