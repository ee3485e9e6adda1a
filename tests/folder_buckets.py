"""Folders that stand in for buckets, for quick tests of what an s3:// address leads to."""

from pathlib import Path

from jegal.storage import s3


def folders_as_buckets(monkeypatch, root):
    """`s3://NAME` becomes the folder `root/NAME`."""
    monkeypatch.setattr(s3, "bucket", lambda name: _FolderBucket(name, Path(root, name)))


class _FolderBucket:
    def __init__(self, name, folder):
        self.name, self._folder = name, folder

    def exists(self):
        return self._folder.is_dir()

    def head(self, key):
        if not (file := self._folder / key).is_file():
            return None
        status = file.stat()
        return s3.Version(status.st_size, status.st_mtime_ns, str(status.st_ctime_ns))

    def get(self, key, offset=0, length=None):
        if not (version := self.head(key)):
            raise FileNotFoundError(key)
        return (self._folder / key).read_bytes()[offset:][:length], version

    def read(self, key, offset, length, etag=""):
        return self.get(key, offset, length)[0]

    def download(self, key, path, before_body=None):
        content, version = self.get(key)
        path.write_bytes(content)
        return version

    def put(self, key, content):
        (self._folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / key).write_bytes(content)

    def upload(self, key, path):
        self.put(key, path.read_bytes())

    def listing(self, prefix, recursive=True, page=None):
        paths = (self._folder / prefix.rpartition("/")[0]).glob("**/*" if recursive else "*")
        keys = sorted(str(path.relative_to(self._folder)) for path in paths)
        for key in (key for key in keys if key.startswith(prefix)):
            version = self.head(key)
            yield (key, *version[:2]) if version else (f"{key}/", 0, 0)

    def delete(self, keys):
        for key in filter(self.head, keys):
            (self._folder / key).unlink()
