"""The Dockerfile's steps, run in a Debian root with bubblewrap, for machines without Docker."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

ROOT = Path(__file__).resolve().parents[1]
# What the official Python image adds to Debian, besides Python.
_BASE_PACKAGES = "ca-certificates,netbase,tzdata"
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE")


def instructions(dockerfile: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r"(?m)^\s*#.*\n", "", dockerfile).replace("\\\n", "")
    for line in filter(str.strip, text.splitlines()):
        word, _, rest = line.partition(" ")
        yield word, rest.strip()


class Image:
    def __init__(self, root: Path, dockerfile: str, build: bool = False) -> None:
        """Without `build`, `root` already holds the files."""
        self.root, self.folder, self.user = root, "/", "0:0"
        self.environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        self._arguments: dict[str, str] = {}
        for word, rest in instructions(dockerfile):
            if build or word not in ("FROM", "RUN", "COPY"):
                self.apply(word, rest)

    def container(
        self,
        hostname: str,
        volumes: Mapping[str, Path],
        environment: Mapping[str, str],
        command: Sequence[str],
    ) -> list[str]:
        """A command line that runs as the image's user, with no privileges and a read-only root."""
        options: list[str | Path] = ["--unshare-uts", "--hostname", hostname]
        for path in ("/tmp", "/dev/shm"):
            options += ["--perms", "1777", "--tmpfs", path]
        for path, folder in volumes.items():
            options += ["--bind", folder, path]
        user, group = self.user.split(":")
        accounts = (
            line.split(":") for line in self._inside("/etc/passwd").read_text().splitlines()
        )
        home = next(account[5] for account in accounts if account[2] == user)
        start = self._sandbox(
            "--ro-bind", options, {"HOME": home, **self.environment, **environment}
        )
        drop = [
            "setpriv",
            f"--reuid={user}",
            f"--regid={group}",
            "--clear-groups",
            "--no-new-privs",
        ]
        return [*start, *drop, *command]

    def _sandbox(
        self, mount_root: str, options: Sequence[str | Path], environment: Mapping[str, str]
    ) -> list[str]:
        """The start of a command line. Every process inside ends with it."""
        system = ("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys")
        isolation = ("--unshare-pid", "--die-with-parent", "--clearenv", "--chdir", self.folder)
        variables = (part for pair in environment.items() for part in ("--setenv", *pair))
        parts = ("bwrap", mount_root, self.root, "/", *system, *options, *isolation, *variables)
        return list(map(str, parts))

    def apply(self, word: str, rest: str) -> None:
        if word == "FROM":
            self._start_from(rest)
        elif word == "RUN":
            self._run(rest)
        elif word == "COPY":
            self._copy(*rest.split())
        elif word in ("ARG", "ENV"):
            expanded = Template(rest).substitute(self._arguments | self.environment)
            pairs = dict(each.split("=", 1) for each in shlex.split(expanded) if "=" in each)
            (self.environment if word == "ENV" else self._arguments).update(pairs)
        elif word == "WORKDIR":
            self.folder = rest
            self._inside(rest).mkdir(parents=True, exist_ok=True)
        elif word == "USER":
            self.user = rest
        elif word != "CMD":
            raise NotImplementedError(f"the Dockerfile's {word} is not known here")

    def size_bytes(self) -> int:
        return int(subprocess.check_output(["du", "-sb", self.root]).split()[0])

    def _inside(self, path: str) -> Path:
        return self.root / os.path.normpath(Path(self.folder, path)).lstrip("/")

    def _start_from(self, name: str) -> None:
        version, _, suite = name.removeprefix("python:").split("-")
        minimal = ("--variant=minbase", f"--include={_BASE_PACKAGES}")
        subprocess.run(["debootstrap", *minimal, suite, self.root], check=True, capture_output=True)
        for folder in ("var/cache/apt", "var/lib/apt/lists", "usr/local"):
            shutil.rmtree(self.root / folder)
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        python = ["micromamba", "create", "-qy", "--always-copy", "-c", "conda-forge"]
        place = ["-p", str(self.root / "usr/local"), "--relocate-prefix", "/usr/local"]
        subprocess.run([*python, *place, f"python={version}", "pip"], check=True)
        # The official image has no OpenMP, and conda-forge's would hide a wheel's need for it.
        for library in self.root.glob("usr/local/lib/libgomp*"):
            library.unlink()

    def _run(self, line: str) -> None:
        options: list[str | Path] = []
        if cache := re.match(r"--mount=type=cache,target=/root/(\S+)", line):
            (Path.home() / cache[1]).mkdir(parents=True, exist_ok=True)
            options += ["--bind", Path.home() / cache[1], f"/root/{cache[1]}"]
            line = line[cache.end() :]
        for file in ("/etc/resolv.conf", "/etc/hosts"):
            options += ["--ro-bind", file, file]
        environment = {"HOME": "/root"} | self._arguments | self.environment
        for name in filter(os.environ.get, _CERTIFICATE_VARIABLES):
            options += ["--ro-bind", os.environ[name], f"/run/{name}"]
            environment[name] = f"/run/{name}"
        start = self._sandbox("--bind", options, environment)
        subprocess.run([*start, "sh", "-c", line], check=True)

    def _copy(self, *paths: str) -> None:
        """Only what .dockerignore lets through."""
        lines = (ROOT / ".dockerignore").read_text().splitlines()
        allowed = [ROOT / line[1:] for line in lines if line.startswith("!")]
        *sources, target = paths
        for source in (ROOT / name for name in sources):
            files = [source, *source.rglob("*")]
            files = [f for f in files if f.is_file() and any(map(f.is_relative_to, allowed))]
            if not files:
                raise FileNotFoundError(f"{source} is missing, or .dockerignore leaves it out")
            for file in (f for f in files if "__pycache__" not in f.parts):
                copy = self._inside(target) / (file.relative_to(source).as_posix())
                copy = copy / file.name if file == source else copy
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                shutil.copy(file, copy, follow_symlinks=False)
