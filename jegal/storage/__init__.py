"""Files that are either local or on S3, behind one small class."""

from jegal.storage.location import Location, delete_files, prefetched, real_path

__all__ = ["Location", "delete_files", "prefetched", "real_path"]
