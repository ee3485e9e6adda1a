"""GestSync's networks: trainable ones, and a fast frozen form of the RGB one."""
