"""`jegal speaker`: who speaks when."""
