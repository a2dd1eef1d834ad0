"""The command that outlines crowns."""

COMMANDS: tuple = ()
