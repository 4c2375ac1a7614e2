"""The kinds of error. Each is a ``ValueError``."""


class ImpossibleError(ValueError):
    """The hard constraints and the evidence leave no labelling."""


class NotApplicableError(ValueError):
    """A solver cannot take this model or task. The message names one that can."""


class TooLargeError(NotApplicableError):
    """The answer would need more memory or work than is allowed."""


class UnknownStateError(ValueError, KeyError):
    """A variable has no such state. It is a ``KeyError`` too, as in pgmpy."""

    __str__ = ValueError.__str__


class FormatError(ValueError):
    """A file is damaged, or is not what it should be."""
