"""From PostgreSQL through Debezium to the store: `make test-debezium`. Its name keeps it out of the default run."""

import random
import uuid
from contextlib import ExitStack

import msgspec
import pytest

from indexer.store.records import decode_info
from indexer.store.store import Store
from nearkin.kafka import broker, topics
from tests.debezium.servers import ConnectServer, PostgresServer
from tests.servers import wait_until
from tests.support import fresh_settings, nearkin
from tests.workers.ingest.support import caught_up, create, has_words, info_of, ingesting, letters_of, stored_ids

SCHEMALESS = {
    f"{part}.converter{option}": value
    for part in ("key", "value")
    for option, value in (("", "org.apache.kafka.connect.json.JsonConverter"), (".schemas.enable", "false"))
}
STRUCT_KEYS = {"key.converter": "org.apache.kafka.connect.storage.StringConverter"}
FLATTENED = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
}


def long_text(seed):
    """PostgreSQL keeps it outside the row, and it fits a bag."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("bcdfghjklmnpqrtvwxz", k=9)) for _ in range(300)]
    return " ".join(chance.choices(words, k=3000))


class Table:
    """A table, its connector, and two ingest workers on its three partitions."""

    def __init__(self, servers, cleanup, columns, connector, settings):
        kafka, redis, self._postgres, connect = servers
        self.name = f"t{uuid.uuid4().hex[:8]}"
        mapping = {"envelope": "debezium", "text_field": "body", "topic": f"{self.name}.public.{self.name}"} | settings
        self.settings = fresh_settings(redis.url, kafka=kafka.address, **mapping)
        create(kafka, self.settings.topic, 3)
        self.store, self._marks = cleanup.enter_context(Store(self.settings)), 0
        self._postgres.run(f"CREATE TABLE {self.name} (id bigint PRIMARY KEY, title text, body text{columns})")
        connect.capture(self.name, connector)
        cleanup.callback(connect.release, self.name)
        for _ in range(2):
            cleanup.enter_context(ingesting(self.settings))
        self.run("")

    def run(self, sql):
        """Returns once its changes are stored, which a last row shows."""
        self._marks += 1
        mark = f"INSERT INTO T (id, body) VALUES (-{self._marks}, 'mark')"
        self._postgres.run(f"{sql}; {mark}".replace(" T ", f" {self.name} "))
        wait_until(lambda: f"-{self._marks}" in stored_ids(self.store), "the connector")
        caught_up(self.settings, self.store)

    def contents(self, store=None):
        records = (record for page in (store or self.store).scan() for record in page)
        return {r.id.decode(): (decode_info(r.info), r.bag) for r in records if not r.id.startswith(b"-")}

    def replayed(self):
        """What a new collection makes of the same topics."""
        settings = msgspec.structs.replace(self.settings, collection=f"again{uuid.uuid4().hex[:8]}")
        with Store(settings) as store, ingesting(settings):
            caught_up(settings, store)
            return self.contents(store)


@pytest.fixture(scope="module")
def servers(kafka, redis_server):
    with PostgresServer() as postgres, ConnectServer(kafka, postgres) as connect:
        postgres.run("CREATE EXTENSION hstore")
        yield kafka, redis_server, postgres, connect


@pytest.fixture
def table(servers):
    with ExitStack() as cleanup:
        yield lambda columns="", connector={}, **settings: Table(servers, cleanup, columns, connector, settings)


@pytest.mark.parametrize("connector", [{}, SCHEMALESS, STRUCT_KEYS, FLATTENED], ids=["json", "bare", "struct", "flat"])
def test_long_texts_outlive_new_titles_and_new_keys(table, connector):
    t = table(connector=connector, envelope="none" if connector is FLATTENED else "debezium")
    texts = {id: long_text(id) for id in range(1, 9)}
    t.run(";".join(f"INSERT INTO T VALUES ({id}, 'Comets', '{text}')" for id, text in texts.items()))
    nearkin("patch", "1", '{"private": true}', settings=t.settings)
    nearkin("delete", "8", settings=t.settings)
    t.run(
        "UPDATE T SET title = 'Planets' WHERE id < 4 AND id > 0; DELETE FROM T WHERE id = 7;"
        "UPDATE T SET id = id + 10 WHERE id BETWEEN 1 AND 6; UPDATE T SET id = id + 10 WHERE id > 10"
    )
    assert set(t.contents()) == {str(id) for id in range(21, 27)}
    for id in range(1, 7):
        title = "Planets" if id < 4 else "Comets"
        assert info_of(t.store, str(id + 20)).title == title
        assert has_words(t.store, str(id + 20), f"{title}\n{texts[id]}")
    assert info_of(t.store, "21").meta == {"private": True}
    assert (letters_of(t.settings), t.store.redis("HLEN", t.store.key("moves"))) == ([], 0)
    assert t.replayed() == t.contents()
    with broker.connect_admin(t.settings) as admin:
        assert topics.ends(admin, t.settings)[topics.WRITES] == 2


@pytest.mark.parametrize("connector", [{}, SCHEMALESS], ids=["json", "bare"])
def test_long_meta_values_that_an_update_leaves_alone_stay(table, connector):
    series = "FROM generate_series(1, 600) n"
    long = {
        "note": ("text", f"(SELECT string_agg(md5(n::text), ' ') {series} WHERE n < 150)"),
        "tags": ("text[]", f"(SELECT array_agg(md5(n::text)) {series} WHERE n < 150)"),
        "numbers": ("int[]", f"(SELECT array_agg(hashint4(n)) {series})"),
        "longs": ("bigint[]", f"(SELECT array_agg(hashint8extended(n, 1)) {series} WHERE n < 300)"),
        "uuids": ("uuid[]", f"(SELECT array_agg(md5(n::text)::uuid) {series} WHERE n < 200)"),
        "blob": ("bytea", f"(SELECT string_agg(sha256(n::text::bytea), '') {series} WHERE n < 100)"),
        "attrs": ("jsonb", f"(SELECT jsonb_object_agg(n, md5(n::text)) {series} WHERE n < 120)"),
        "pairs": ("hstore", f"(SELECT hstore(array_agg(md5(n::text))) {series} WHERE n < 121)"),
    }
    columns = "".join(f", {name} {kind}" for name, (kind, _) in long.items())
    t = table(f"{columns}, lang text", connector, meta_fields=f"{','.join(long)},lang,first=attrs.1")
    t.run(f"INSERT INTO T VALUES (1, 'A', 'comets', {', '.join(value for _, value in long.values())}, 'en')")
    before = info_of(t.store, "1").meta
    assert before.keys() == {*long, "lang", "first"}
    t.run("UPDATE T SET lang = 'de', body = 'planets' WHERE id = 1")
    assert info_of(t.store, "1").meta == before | {"lang": "de"}
    assert has_words(t.store, "1", "A\nplanets")


def test_a_short_text_column_changes_beside_a_long_one(table):
    t = table(", lead text", text_field="lead,body")
    t.run(f"INSERT INTO T VALUES (1, 'Comets', '{long_text(0)}', 'ice')")
    t.run("UPDATE T SET lead = 'ice and dust' WHERE id = 1; UPDATE T SET title = 'Tails' WHERE id = 1")
    assert has_words(t.store, "1", f"Tails\nice and dust\n\n{long_text(0)}")


def test_columns_are_filtered_by_what_they_mean(table):
    columns = {
        "price": ("numeric(8, 2)", "-12.50", -12.5),
        "free": ("numeric", "1000.125", 1000.125),
        "day": ("date", "'2026-03-01'", "2026-03-01"),
        "at": ("timestamp", "'2026-03-01 09:30:00.25'", "2026-03-01T09:30:00.250000"),
        "brief": ("timestamp(3)", "'2026-03-01 09:30'", "2026-03-01T09:30:00"),
        "never": ("timestamp", "'infinity'", "9999-12-31T23:59:59.999999"),
        "zoned": ("timestamptz", "'2026-03-01 09:30+01'", "2026-03-01T08:30:00.000000Z"),
        "clock": ("time", "'09:30'", "09:30:00"),
        "days": ("date[]", "'{2026-03-01}'", ["2026-03-01"]),
        "attrs": ("jsonb", """'{"private": true}'""", {"private": True}),
    }
    declared = "".join(f", {name} {kind}" for name, (kind, _, _) in columns.items())
    t = table(declared, meta_fields=",".join(columns))
    t.run(f"INSERT INTO T VALUES (1, 'A', 'comets', {', '.join(value for _, value, _ in columns.values())})")
    assert info_of(t.store, "1").meta == {name: meant for name, (_, _, meant) in columns.items()}
    for where, found in (("price<0", 1), ("price>0", 0), ("day=2026-03-01", 1), ("at>=2026-03-02", 0)):
        answer = nearkin("related", "--text", "comets", "--where", where, "--json", settings=t.settings).stdout
        assert answer.replace(" ", "").count('"id":"1"') == found


@pytest.mark.parametrize("version", [None, "rev"])
def test_a_truncate_deletes_what_came_before_it_and_nothing_after(table, version):
    t = table(", rev int DEFAULT 1", version_field=version)
    rows = "INSERT INTO T (id, body) SELECT n, 'row ' || n FROM generate_series({}, {}) n".format
    t.run(rows(1, 300))
    t.run(f"BEGIN; {rows(301, 600)}; TRUNCATE T ; {rows(1, 50)}; TRUNCATE T ; {rows(200, 400)}; COMMIT")
    wait_until(lambda: set(t.contents()) == {str(id) for id in range(200, 401)}, "the reload")
    nearkin("patch", "200", '{"private": true}', settings=t.settings)
    assert t.replayed() == t.contents()
    assert letters_of(t.settings) == []
