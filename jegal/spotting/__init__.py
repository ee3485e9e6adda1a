"""`jegal spot`: which words are gestured, and when."""
