from dbn.text.bags import Bags
from indexer.store.records import decode_info


def contents(store):
    records = [record for page in store.scan() for record in page]
    assert len(records) == store.count()
    return {
        r.id.decode(): (" ".join(Bags.from_blobs([r.bag]).words(0)), decode_info(r.info).meta or {}) for r in records
    }
