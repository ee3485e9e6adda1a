"""The visual, audio and text encoders that feed JEGAL's heads."""
