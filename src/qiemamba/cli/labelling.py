"""The commands that collect labels."""

COMMANDS: tuple = ()
