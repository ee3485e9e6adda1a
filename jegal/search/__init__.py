"""`jegal index` and `jegal search`: finding gestures."""
