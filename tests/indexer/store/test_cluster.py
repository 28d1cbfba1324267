"""A real Redis Cluster: three primaries, each with a replica."""

from collections import Counter

import pytest

from indexer.store.store import Store
from nearkin.schema.errors import BadInput
from tests.chaos import campaign, faults
from tests.chaos.deployment import Deployment
from tests.servers import RedisCluster, free_port
from tests.support import fresh_settings, planted, put


@pytest.fixture(scope="module")
def cluster():
    with RedisCluster() as running:
        yield running


def test_shards_are_spread_evenly_and_any_named_node_will_do(cluster):
    with Store(fresh_settings(f"redis://127.0.0.1:{free_port()},127.0.0.1:{cluster.nodes[4].port}")) as store:
        assert put(store, planted(200))["stored"] == store.count() == 200
        owners = Counter(store.redis.client.get_node_from_key(keys.documents).port for keys in store.shards)
        assert (sorted(owners.values()), len(store.redis.server_info())) == ([5, 5, 6], 3)


def test_several_hosts_must_be_a_cluster(redis_server):
    with pytest.raises(BadInput, match="not nodes of a Redis Cluster"):
        Store(fresh_settings(f"{redis_server.url},127.0.0.1:{free_port()}"))


def test_a_failover_a_moved_shard_and_a_model_switch_lose_nothing(kafka, cluster):
    with Deployment(kafka, cluster, 0, 300, 2) as deployment:
        first = deployment.await_live_model()
        campaign.run(deployment, [faults.move_a_shard, faults.fail_over, faults.switch_models], 3000)
        assert deployment.await_live_model() != first
