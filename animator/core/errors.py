"""The failures that users see. Messages name options as `keyword` or `keyword=value`, in backticks."""


class AnimatorError(Exception):
    """A failure whose message names the file, the cause and the remedy."""


class OptionError(ValueError):
    """A wrong value for an option, or options that do not go together."""
