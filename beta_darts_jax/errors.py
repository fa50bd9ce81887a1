"""The error for mistakes that the user can mend."""


class UserError(ValueError):
    """A bad setting, file or folder. The message names the value, the cause and the remedy."""
