import shutil
from pathlib import Path

import pandas as pd
import pytest

import turnscope
from tests.support.traces import fill
from tests.support.turn_rows import LOOP, turn


@pytest.mark.slow
def test_a_notebook_reads_a_snapshot_refreshes_it_and_hears_when_it_expires():
    with turnscope.open(Path(fill("store", turn(calls=LOOP)))) as con:
        owners = pd.DataFrame({"service": ["shop"], "team": ["retail"]})
        joined = con.sql("select team, kind from incidents join owners using (service)").df()
        assert joined.to_dict("list") == {"team": list(owners.team), "kind": ["runaway_loop"]}

        fill("store", turn())
        con.execute("create table mine as select count(*) as n from turns")
        assert con.execute("from mine").fetchall() == [(1,)]
        con.refresh()
        con.execute("select count(*), any_value(n) from turns, mine where service = ?", ["shop"])
        assert con.fetchall() == [(2, 1)]
        assert not con.is_expired

        shutil.rmtree("store")
        fill("store", turn())
        assert con.is_expired
        assert "expired" in repr(con)
        with pytest.raises(turnscope.TurnscopeError, match="has expired"):
            con.sql("from turns")
        con.refresh()
        assert con.table("turns").aggregate("sum(pass_count)").fetchall() == [(1,)]


def test_a_missing_store_is_named():
    with pytest.raises(turnscope.TurnscopeError, match=r"no store at .*absent"):
        turnscope.open("absent")
