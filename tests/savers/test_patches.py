"""Patches give back exactly the bytes that they were made from."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldgraph._storage.patch import diff, expand, replay
from foldgraph.errors import CorruptDataError


def edited(rng, image):
    """An image made of stretches of the last one, of fresh bytes and of repetition."""

    def piece():
        old = rng.choice([*image.values(), b""])
        start = rng.choice([0, rng.randint(0, len(old))])
        end = rng.choice([len(old), rng.randint(start, len(old))])
        fresh = rng.randbytes(rng.randint(0, 200))
        return rng.choice([old[start:end], old[start:end], fresh, fresh[:2] * 60])

    following = {key: blob for key, blob in image.items() if rng.random() < 0.9}
    for key in rng.sample("abc", rng.randint(0, 3)):
        following[key] = b"".join(piece() for _ in range(rng.randint(0, 4)))[:5000]
    return following


@pytest.mark.parametrize("seed", range(4))
def test_replay_from_any_image_reaches_any_later_one(seed):
    rng = random.Random(seed)
    images, changes = [{}], []
    for _ in range(200):
        old, new = images[-1], edited(rng, images[-1])
        patches = {key: diff(blob, old, key) for key, blob in new.items() if blob != old.get(key)}
        assert {key: expand(patch, old) for key, patch in patches.items()}.items() <= new.items()
        images.append(new)
        changes.append(patches | dict.fromkeys(old.keys() - new.keys()))
    assert any(isinstance(patch, list) for patches in changes for patch in patches.values())
    for _ in range(100):
        start, end = sorted(rng.sample(range(len(images)), 2))
        assert replay(images[start], changes[start:end]) == images[end]


@given(st.integers(0, 20_000), st.integers(0, 3000), st.binary(max_size=100))
def test_a_splice_costs_about_what_it_adds(start, removed, added):
    old = random.Random(0).randbytes(20_000)
    new = old[:start] + added + old[start + removed :]
    patch = diff(new, {"k": old}, "k")
    assert expand(patch, {"k": old}) == new
    assert sum(len(piece) for piece in patch if isinstance(piece, bytes)) <= len(added) + 200


@pytest.mark.parametrize("copy", [["k", 5, 6], ["other", 0, 1]])
def test_a_copy_of_what_is_not_there_is_an_error(copy):
    with pytest.raises(CorruptDataError):
        replay({"k": bytes(10)}, [{"k": [copy]}])


def test_many_small_changes_leave_the_long_unchanged_stretches_shared():
    rng = random.Random(0)
    records, rest = [rng.randbytes(100) for _ in range(5000)], rng.randbytes(500_000)
    old, new = (b"".join(flag + each for each in records) + rest for flag in (b"0", b"1"))
    patch = diff(new, {"k": old}, "k")
    assert expand(patch, {"k": old}) == new
    assert len(patch) < 100
    assert sum(len(piece) for piece in patch if isinstance(piece, bytes)) < 510_000
