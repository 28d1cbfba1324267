import pytest

from indexer.store.coordination import Attempt
from workers.trainer.policy import Policy, Situation

DAY = 24 * 3600
NOW = 10 * DAY


def cause(documents=1000, changes=1000, has_model=True, drifting=False, rolled_back_at=0, **last):
    last = {"finished": NOW - 600, "seconds": 60, "documents": 1000, "changes": 1000, "made_live": True} | last
    situation = Situation(
        now=NOW,
        has_model=has_model,
        documents=documents,
        changes=changes,
        drifting=drifting,
        rolled_back_at=rolled_back_at,
        last=Attempt(**last),
    )
    return Policy().cause(situation)


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        ({"documents": 20, "has_model": False}, None),
        ({"has_model": False}, "first model"),
        ({"has_model": False, "made_live": False, "changes": 1100}, None),
        ({"has_model": False, "made_live": False, "changes": 1200}, "first model"),
        ({"documents": 1400, "changes": 1400}, None),
        ({"documents": 1500, "changes": 1500}, "growth"),
        ({"changes": 3000}, "growth"),
        ({"documents": 1500, "changes": 1500, "finished": NOW - 10}, None),
        ({"changes": 1300, "drifting": True}, "drift"),
        ({"changes": 1300, "drifting": True, "drifted": 4000}, None),
        ({"changes": 1001, "finished": NOW - DAY}, "schedule"),
        ({"finished": NOW - DAY}, None),
        ({"changes": 3000, "drifting": True, "rolled_back_at": NOW - 5}, None),
        ({"changes": 3000, "rolled_back_at": NOW - 700}, "growth"),
        ({"changes": 3000, "rolled_back_at": NOW - DAY, "finished": NOW - 2 * DAY}, "growth"),
    ],
)
def test_when_to_train(situation, expected):
    assert cause(**situation) == expected
