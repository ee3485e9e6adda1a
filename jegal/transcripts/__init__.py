"""Words and tiers, read and written: ELAN, Praat, subtitles, JSON and tables."""
