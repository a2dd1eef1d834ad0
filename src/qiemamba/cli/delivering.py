"""The commands that turn a map into what was ordered."""

COMMANDS: tuple = ()
