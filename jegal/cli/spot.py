"""Which words are gestured."""

COMMANDS = ()
