"""Following a workspace that was moved, renamed or copied.

MLflow stores absolute paths and has no call that changes them, so its SQLite file is updated.
"""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from jegal.registry.store import SECONDS_TO_WAIT_FOR_A_WRITER

ARTIFACTS = "artifacts"
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def follow_move(database: Path, experiment: str, in_workspace: bool) -> Path:
    """Point `database` at the artifacts beside it, if they were moved there together.

    Returns the file to open, which is an updated temporary copy if `database` is read-only.
    """
    here = database.parent.resolve() / ARTIFACTS
    with closing(sqlite3.connect(database, SECONDS_TO_WAIT_FOR_A_WRITER)) as connection:
        earlier = _earlier_place(connection, experiment, here, in_workspace)
        if earlier is None:
            return database
        try:
            _replace_paths(connection, earlier, here)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
            copy = Path(_scratch(database, database.stat().st_mtime_ns).name, database.name)
            if not copy.exists():
                with closing(sqlite3.connect(copy)) as copied:
                    connection.backup(copied)
                    _replace_paths(copied, earlier, here)
                copy.chmod(0o400)  # what was written to it would be lost
            return copy
    return database


def _earlier_place(
    connection: sqlite3.Connection, experiment: str, here: Path, in_workspace: bool
) -> str | None:
    if not connection.execute(
        "SELECT 1 FROM sqlite_master WHERE name = 'logged_models'"
    ).fetchone():
        return None
    query = "SELECT artifact_location FROM experiments WHERE name = ?"
    (earlier,) = connection.execute(query, [experiment]).fetchone() or [None]
    if earlier is None or earlier == str(here) or not earlier.startswith("/"):
        return None
    # A database that MLFLOW_TRACKING_URI names may keep its artifacts in another folder.
    query = "SELECT 'models/' || model_id FROM logged_models UNION ALL SELECT run_uuid FROM runs"
    folders = [folder for (folder,) in connection.execute(query)]
    if _holds_any(here, folders) or (in_workspace and not _holds_any(Path(earlier), folders)):
        return str(earlier)
    return None


def _holds_any(artifacts: Path, folders: list[str]) -> bool:
    try:
        return any((artifacts / folder).exists() for folder in folders)
    except PermissionError:  # the earlier place is in someone else's home
        return False


def _replace_paths(connection: sqlite3.Connection, earlier: str, here: Path) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        query = "SELECT 1 FROM experiments WHERE artifact_location = ?"
        if not connection.execute(query, [earlier]).fetchone():
            return  # another command has just done this
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :here || substr({column}, length(:earlier) + 1) "
                f"WHERE instr({column} || '/', :earlier || '/') = 1",
                {"earlier": earlier, "here": str(here)},
            )


@cache
def _scratch(_database: Path, _version: int) -> tempfile.TemporaryDirectory[str]:
    """Lasts as long as the process, as MLflow keeps its connections open."""
    return tempfile.TemporaryDirectory(prefix="jegal-")
