"""Encryption at rest: nothing legible is stored, and only the right key reads it."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from foldgraph import analysis
from foldgraph._cli import app
from foldgraph._sql import open_database
from foldgraph.cache.sqlite import SqliteCache
from foldgraph.checkpoint.memory import InMemorySaver
from foldgraph.checkpoint.postgres import PostgresSaver
from foldgraph.checkpoint.serde.base import CipherProtocol
from foldgraph.checkpoint.serde.encrypted import EncryptedSerializer
from foldgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from foldgraph.checkpoint.sqlite import SqliteSaver
from foldgraph.errors import CorruptDataError, EncryptionKeyError
from tests.savers.graphs import (
    ROUNDS,
    TANGLED,
    THREAD,
    Log,
    answer_round,
    counter,
    finish,
    tangle,
    thread,
)
from tests.support import chain, mark, raises

KEY, OTHER = b"k" * 32, b"o" * 16
SECRET = "my password"


def aes(key=KEY, **options):
    return EncryptedSerializer.from_pycryptodome_aes(key=key, **options)


def opened(address, serde=None):
    kind = PostgresSaver if "://" in address else SqliteSaver
    return kind.from_conn_string(address, serde=serde)


def records(address):
    query = "SELECT record FROM foldgraph_checkpoints UNION ALL SELECT record FROM foldgraph_tasks"
    with closing(open_database(address)) as database, database.snapshot() as session:
        return sorted(record for (record,) in session.execute(query))


def legible(address):
    stored = b"".join(records(address))
    return [text for text in (SECRET, "form 2", "FORM 1", "work 2") if text.encode() in stored]


def pause(saver):
    graph = tangle(saver, [])
    graph.invoke({"log": [SECRET]}, THREAD | {"metadata": {"note": SECRET}})
    answer_round(graph)


FINISHED = [SECRET, *TANGLED], ROUNDS[1:]


class Xor:
    """Like many a hand-made cipher, it cannot tell that its key is wrong."""

    def __init__(self, key):
        self.key, self.calls = key, 0

    def encrypt(self, plaintext):
        self.calls += 1
        return "xor", self.decrypt("xor", plaintext)

    def decrypt(self, ciphername, ciphertext):
        return bytes(byte ^ self.key for byte in ciphertext)


def test_an_encrypted_thread_is_illegible_and_resumes(address):
    with opened(address, aes()) as saver:
        pause(saver)
        saver.copy_thread("t", "copy")
        saver.prune(["copy"])
    assert legible(address) == []
    with opened(address, aes()) as saver:
        assert finish(tangle(saver, [])) == FINISHED
        assert finish(tangle(saver, []), thread("copy")) == FINISHED
        assert list(saver.list(THREAD, filter={"note": SECRET}))
    assert legible(address) == []


def test_the_saver_in_memory_uses_the_cipher_too():
    cipher = Xor(1)
    assert isinstance(cipher, CipherProtocol)
    saver = InMemorySaver(serde=EncryptedSerializer(cipher))
    pause(saver)
    assert cipher.calls >= len(list(saver.list(None)))
    assert finish(tangle(saver, [])) == FINISHED
    cipher.key = 2
    with pytest.raises(EncryptionKeyError):
        saver.get(THREAD)


@pytest.mark.parametrize(
    ("serde", "words"),
    [
        (None, ["no key", "FOLDGRAPH_AES_KEY"]),
        (aes(OTHER), ["does not decrypt", "FOLDGRAPH_OLD_AES_KEY"]),
        (EncryptedSerializer(Xor(1)), ["does not decrypt"]),
    ],
)
def test_a_wrong_key_is_named_and_changes_nothing(address, serde, words):
    with opened(address, aes()) as saver:
        pause(saver)
    before = records(address)
    with opened(address, serde) as saver:
        graph = tangle(saver, [])
        for use in (
            lambda: graph.get_state(THREAD),
            lambda: graph.invoke({"log": []}, THREAD),
            lambda: asyncio.run(graph.ainvoke(None, THREAD)),
            lambda: graph.update_state(THREAD, {"log": [1]}),
            lambda: saver.prune(["t"]),
            lambda: analysis.show(saver, "t"),
        ):
            with raises(EncryptionKeyError, "Thread 't'", *words):
                use()
        assert records(address) == before
        saver.delete_thread("t")
    assert records(address) == []


def test_damage_is_not_taken_for_a_wrong_key(tmp_path):
    with opened(str(tmp_path / "a.db"), aes()) as saver:
        counter(saver).invoke({"log": []}, THREAD)
        newest = "WHERE id = (SELECT max(id) FROM foldgraph_checkpoints)"
        query = "SELECT record FROM foldgraph_checkpoints ORDER BY id DESC"
        (record,), (moved,), _ = saver.conn.execute(query)
        flipped = [record[:at] + bytes([record[at] ^ 1]) + record[at + 1 :] for at in (0, 3, 30)]
        for damaged in (*flipped, record[:20], moved):
            saver.conn.execute(f"UPDATE foldgraph_checkpoints SET record = ? {newest}", (damaged,))
            with pytest.raises(CorruptDataError):
                saver.get(THREAD)


def test_an_encrypted_thread_grows_like_a_plain_one(tmp_path):
    sizes = []
    for name, serde in [("plain", None), ("encrypted", aes())]:
        with opened(address := str(tmp_path / name), serde) as saver:
            saver.conn.execute("PRAGMA synchronous = OFF")
            for turn in range(60):
                counter(saver).invoke({"log": [f"{turn} " * 100]}, THREAD)
        sizes.append(sum(map(len, records(address))))
    assert sizes[1] - sizes[0] <= 50 * len(records(address))


def test_keys_are_changed_while_a_run_goes_on(address):
    with opened(address) as saver:
        pause(saver)
        assert len(legible(address)) == 4
        with raises(ValueError, "no key"):
            saver.reencrypt()
    with opened(address, aes(OTHER)) as saver:
        counter(saver).invoke({"log": []}, thread("old"))
    with opened(address, aes()) as saver, raises(EncryptionKeyError, "Thread 'old'"):
        saver.reencrypt()

    def rotate(state):
        with opened(address, aes(old_keys=[OTHER])) as another:
            return {"log": [asyncio.run(another.areencrypt())]}

    with opened(address, aes(old_keys=[OTHER])) as saver:
        graph = chain(Log, first=mark("first"), rotate=rotate).compile(saver)
        done = graph.invoke({"log": []}, thread("old"), durability="sync")
    assert done == {"log": [0, "first", 2]}
    assert legible(address) == []
    with opened(address, aes()) as saver:
        assert len(list(saver.list(thread("old")))) == 7
        assert finish(tangle(saver, [])) == FINISHED


@pytest.mark.parametrize("variable", ["FOLDGRAPH_AES_KEY", "LANGGRAPH_AES_KEY"])
def test_a_key_in_the_environment(address, monkeypatch, variable):
    def show():
        return CliRunner().invoke(app, ["show", "t", "--db", address])

    monkeypatch.setenv(variable, KEY.decode())
    with opened(address, JsonPlusSerializer()) as saver:
        pause(saver)
    assert legible(address) == []
    assert SECRET in show().output
    monkeypatch.setenv(variable, OTHER.decode())
    refused = show()
    assert refused.exit_code == 2
    assert "does not decrypt" in " ".join(refused.output.split())
    monkeypatch.setenv("FOLDGRAPH_OLD_AES_KEY_2024", KEY.decode())
    assert analysis.prune(address, ["t"])[0].deleted
    with opened(address, EncryptedSerializer.from_pycryptodome_aes()) as saver:
        assert finish(tangle(saver, [])) == FINISHED


def test_threads_that_langgraph_encrypted_are_imported(tmp_path, monkeypatch):
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer as Theirs
    from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver

    path = str(tmp_path / "a.db")
    with closing(sqlite3.connect(path, check_same_thread=False)) as conn:
        theirs = TheirSaver(conn, serde=Theirs.from_pycryptodome_aes(key=KEY))
        counter(theirs, "langgraph").invoke({"log": [SECRET]}, THREAD)
    for key in ("", OTHER.decode()):
        monkeypatch.setenv("LANGGRAPH_AES_KEY", key)
        refused = CliRunner().invoke(app, ["import", path])
        assert (refused.exit_code, "LANGGRAPH_AES_KEY" in refused.output) == (1, True)
    monkeypatch.setenv("LANGGRAPH_AES_KEY", KEY.decode())
    assert CliRunner().invoke(app, ["import", path]).exit_code == 0
    assert legible(path) == []
    assert analysis.show(path, "t").values == {"log": [SECRET, 1]}


def test_as_the_serializer_of_a_cache_or_of_another_saver(tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver as TheirSaver

    saver = TheirSaver(serde=aes())
    pause(saver)
    assert SECRET not in repr([saver.storage, saver.blobs, saver.writes])
    assert finish(tangle(saver, [])) == FINISHED

    key = (("a",), "k")
    with closing(SqliteCache(path=tmp_path / "a.db", serde=aes())) as cache:
        cache.set({key: (SECRET, None)})
        assert cache.get([key]) == {key: SECRET}
    assert SECRET.encode() not in (tmp_path / "a.db").read_bytes()
    assert aes().loads_typed(JsonPlusSerializer().dumps_typed({1})) == {1}
    assert aes().dumps_typed(1) != aes().dumps_typed(1)
    for other in (aes(OTHER), JsonPlusSerializer()):
        with pytest.raises(EncryptionKeyError):
            other.loads_typed(aes().dumps_typed(1))


def test_bad_settings_are_refused_without_showing_the_key(monkeypatch):
    class Pickling(JsonPlusSerializer):
        pass

    for kind, words, make in [
        (ValueError, "16, 24 or 32", lambda: aes(b"hunter2")),
        (TypeError, "must be bytes", lambda: aes("hunter2" + "k" * 9)),
        (TypeError, "list of keys", lambda: aes(old_keys=OTHER)),
        (ValueError, "FOLDGRAPH_AES_KEY", lambda: aes(None)),
        (ValueError, "GCM", lambda: aes(mode=1)),
        (TypeError, "encrypt and decrypt", lambda: EncryptedSerializer(b"hunter2")),
        (TypeError, "serde=Pickling", lambda: InMemorySaver(serde=aes(serde=Pickling()))),
    ]:
        with raises(kind, words) as caught:
            make()
        assert "hunter2" not in str(caught.value)
    monkeypatch.setenv("FOLDGRAPH_OLD_AES_KEY", KEY.decode())
    with raises(ValueError, "FOLDGRAPH_AES_KEY is not"):
        InMemorySaver()
    monkeypatch.setenv("FOLDGRAPH_AES_KEY", "hunter2")
    with raises(ValueError, "The key in FOLDGRAPH_AES_KEY", "is 7"):
        InMemorySaver()
