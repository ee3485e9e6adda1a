"""`jegal sync`: how late the sound is."""
