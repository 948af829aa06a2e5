"""The failure that users see."""


class AnimatorError(Exception):
    """A failure whose message names the file, the cause and the remedy."""
