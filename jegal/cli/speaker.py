"""Who speaks when."""

COMMANDS = ()
