"""Voice detection, speech recognition and forced alignment."""
