"""Running commands on Kubernetes."""

COMMANDS = ()
