"""Follow several people by their place, and find the cuts in each one's keypoints."""

import numpy as np
import scipy  # so that scipy.optimize, which is slow to import, waits until it is used
from scipy.ndimage import median_filter

# Distances are in body sizes, which are about a shoulder width.
_STAYING_BONUS = 0.25  # keeps two people who cross in their own columns
_NEW_PERSON = 1.5
_FAR = 2.0
_PLACE_JUMP, _WIDTH_JUMP = 0.35, 0.1
_FASTEST = 5.0  # what a body can add to those in a second, by running or turning
_GLITCH_SECONDS = 0.16


def follow(places: np.ndarray, has_identities: bool) -> np.ndarray | None:
    """Each person's column in each sample, as [N, people]; None if the columns are right.

    `places` is [N, people, D] in body sizes, and NaN where a column is empty.
    """
    present = ~np.isnan(places[..., 0])
    count = places.shape[1]
    if has_identities and not _columns_trade_places(places, present):
        return None
    # Between changes, each column is where it was, and nothing has to be matched.
    moved = np.linalg.norm(np.diff(places, axis=0), axis=-1) > _STAYING_BONUS
    changes = np.flatnonzero((moved | (present[1:] != present[:-1])).any(axis=1)) + 1
    people = np.arange(count)
    orders = np.tile(people.astype(np.uint8), (len(changes) + 1, 1))
    last_places = np.full(places.shape[1:], np.nan)
    for change, sample in enumerate(changes):
        columns = orders[change]
        previous = places[sample - 1, columns]
        np.copyto(last_places, previous, where=~np.isnan(previous))
        cost = np.sqrt(np.square(last_places[:, None] - places[sample]).sum(axis=-1))
        cost = np.where(np.isnan(cost), _NEW_PERSON, np.minimum(cost, _FAR))
        cost[people, columns] -= _STAYING_BONUS
        orders[change + 1] = scipy.optimize.linear_sum_assignment(cost * present[sample])[1]
    order = orders[np.searchsorted(changes, np.arange(len(places)), side="right")]
    # People are numbered by the column that they were in most.
    seen = np.take_along_axis(present, order, axis=1)
    visits = [np.bincount(order[seen[:, one], one], minlength=count) for one in people]
    return order[:, scipy.optimize.linear_sum_assignment(np.transpose(visits), maximize=True)[1]]


def _columns_trade_places(places: np.ndarray, present: np.ndarray) -> bool:
    """Whether a column ever leaves its own last place for another column's."""
    latest = np.maximum.accumulate(np.where(present, np.arange(len(places))[:, None], 0), axis=0)
    latest = np.maximum(latest, present.argmax(axis=0))  # before that, where it first appears
    last_places = np.take_along_axis(places, latest[..., None], axis=0)[:-1]
    own = np.linalg.norm(places[1:] - last_places, axis=-1)
    samples, columns = np.nonzero(own > 2 * _STAYING_BONUS)
    others = np.linalg.norm(last_places[samples] - places[samples + 1, columns, None], axis=-1)
    return bool((others < np.minimum(own[samples, columns, None] / 2, 1)).any())


def find_cuts(shoulders: np.ndarray, times: np.ndarray, step: float, size: float) -> np.ndarray:
    """The samples at which one person's `shoulders` [N, 2, 3] jump in place or width, and stay."""
    samples = np.flatnonzero((shoulders[..., 2] > 0).all(axis=1))
    reach = max(2, round(_GLITCH_SECONDS / step))
    if len(samples) <= 2 * reach:
        return samples[:0]
    left, right = shoulders[samples, 0, :2], shoulders[samples, 1, :2]
    # A running median drops a glitch, and keeps a step sharp and in its place.
    x, y, width = (
        median_filter(np.ascontiguousarray(values), 2 * reach + 1, mode="mirror")
        for values in (*((left + right) / 2).T, np.linalg.norm(left - right, axis=1))
    )
    scale = np.maximum(np.maximum(width[1:], width[:-1]), 0.8 * size)  # in profile, width is ~0
    natural = _FASTEST * np.diff(times[samples])
    moves = np.hypot(np.diff(x), np.diff(y)) > scale * (_PLACE_JUMP + natural)
    grows = np.abs(np.diff(width)) > scale * (_WIDTH_JUMP + natural)
    return samples[1:][moves | grows]
