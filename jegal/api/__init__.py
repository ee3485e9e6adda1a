"""The Python interface, which the commands also call. `jegal` exports its names."""
