"""`mlflow server` behind a login, for Kubernetes, Compose and `make stack`.

MLflow takes the rest from its own variables. Its accounts need a file, which is written here.
"""

import os
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from jegal.privacy import turn_off_telemetry

_ACCOUNTS = """\
[mlflow]
database_uri = {database}
default_permission = READ
admin_username = admin
auth_cache_ttl_seconds = 60
"""


def main() -> None:
    turn_off_telemetry()
    database = os.environ["MLFLOW_BACKEND_STORE_URI"]
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # unused, and large
    # Its assistant would run commands here for anyone who logs in through a tunnel.
    os.environ.setdefault("MLFLOW_ENABLE_ASSISTANT_SANDBOX", "true")
    # That sandbox is a container, and the server would reach for this host's Docker as it starts.
    os.environ["DOCKER_HOST"] = f"unix://{os.devnull}"
    _make_bucket(urlsplit(os.environ["MLFLOW_ARTIFACTS_DESTINATION"]).netloc)
    with tempfile.TemporaryDirectory() as folder:
        accounts = Path(folder, "accounts.ini")
        accounts.write_text(_ACCOUNTS.format(database=database.replace("%", "%%")))
        os.environ["MLFLOW_AUTH_CONFIG_PATH"] = str(accounts)
        _make_jobs_account(database)
        from mlflow.cli import cli

        cli(["server", "--app-name=basic-auth"])


def _make_bucket(name: str) -> None:
    import boto3

    s3 = boto3.client("s3")
    try:
        s3.head_bucket(Bucket=name)
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] != "404":
            raise
        # AWS wants the region named, except for the one that it refuses to have named.
        region = s3.meta.region_name
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        s3.create_bucket(Bucket=name, **({} if region in ("us-east-1", "aws-global") else place))


def _make_jobs_account(database: str) -> None:
    """Jobs log in as an ordinary user, who owns what they register."""
    from mlflow.server.auth.sqlalchemy_store import SqlAlchemyStore

    name, password = (os.environ[f"MLFLOW_TRACKING_{part}"] for part in ("USERNAME", "PASSWORD"))
    store = SqlAlchemyStore()
    store.init_db(database)
    (store.update_user if store.has_user(name) else store.create_user)(name, password)


if __name__ == "__main__":
    main()
