"""Unmodified clients, through the worker."""

import lancedb

from lives import over_http


def test_lancedb_sees_what_it_sees_on_a_directory(worker, name, tmp_path):
    local = over_http.life(lancedb.connect(tmp_path), name)
    for ours, theirs in zip(over_http.life(worker.lancedb(), name), local, strict=True):
        assert ours == theirs
