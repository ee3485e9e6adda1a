"""Scoring the registered versions that have no test scores yet, each on its own corpus."""

import logging
from collections.abc import Callable, Iterable
from functools import cache, partial

from jegal.corpus.reading import Corpus
from jegal.errors import JegalError, one_line, storage_fault
from jegal.jobs.executor import Executor, Work
from jegal.jobs.isolation import Failure
from jegal.registry.client import Registry, Version
from jegal.registry.loading import fetched
from jegal.storage import Location

log = logging.getLogger(__name__)

_SPLIT = "test"
_SECONDS_FOR_A_VERSION = 4 * 3600


def evaluate_new(workspace: Location) -> tuple[list[str], dict[str, str]]:
    """Returns the versions that were scored, and the reason for each that could not be."""
    registry = Registry(workspace, create=False)
    scored, failed = [], {}
    # A large corpus takes long to open, and much memory to keep open.
    identity = cache(lambda root: Corpus(root).identity())
    # In a child process, so that a crash or a hang costs one version.
    work = partial(
        Work,
        "Scoring",
        partial(_scorer, workspace),
        gpu=True,
        timeout_seconds=_SECONDS_FOR_A_VERSION,
    )
    with Executor(place="cores") as executor:
        for version, tags in registry.versions().items():
            try:
                root = _corpus_of(version, tags, registry)
                if root is None or _has_scores(tags, identity(root)):
                    continue
                # A read-only login fails here, before the work.
                registry.tag(version, {"scored_by": "evaluate-new"})
                log.info("Scoring %s on %s.", version.uri, root)
                [(_, result)] = executor.map(work([(version.uri, root)]))
                if isinstance(result, Failure):
                    raise JegalError(result.reason)
                if not _has_scores(registry.version_tags(version), identity(root)):
                    raise JegalError("its scores were not recorded")
                scored.append(version.uri)
            except Exception as error:
                if storage_fault(error):  # no fault of this version's
                    raise
                failed[version.uri] = one_line(error)
                log.warning("%s was not scored: %s", version.uri, failed[version.uri])
    return scored, failed


def _corpus_of(version: Version, tags: Iterable[str], registry: Registry) -> Location | None:
    """None if the version has its scores, or was imported and not trained."""
    if _has_scores(tags) or version.run_id is None:
        return None
    location = registry.parameters(version.run_id).get("corpus.location")
    return Location.of(location) if location else None


def _has_scores(tags: Iterable[str], identity: str | None = None) -> bool:
    """If the corpus has changed since training, its scores carry its new `identity`."""
    prefixes = (f"{_SPLIT}_", *([f"{identity}.{_SPLIT}_"] if identity else []))
    return any(tag.startswith(prefixes) for tag in tags)


def _scorer(workspace: Location) -> Callable[[tuple[str, Location]], None]:
    from jegal.jobs.evaluate import evaluate
    from jegal.models.folder import read_description

    def score(item: tuple[str, Location]) -> None:
        uri, root = item
        with fetched(uri, workspace) as stored:
            settings = read_description(stored.folder).settings.evaluation
            evaluate(stored, Corpus(root), _SPLIT, settings, workspace)

    return score
