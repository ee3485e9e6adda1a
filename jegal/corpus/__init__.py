"""The Parquet format, its splits and the clips drawn from it."""
