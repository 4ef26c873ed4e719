import shutil

import pytest

from betarank.errors import Failure
from betarank.local.programs import kafka_jars


def test_a_changed_jar_is_refused_and_discarded(tmp_path, monkeypatch):
    jars = kafka_jars()
    copy = shutil.copytree(jars[0].parent, tmp_path / jars[0].parent.name)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    assert [jar.name for jar in kafka_jars()] == [jar.name for jar in jars]

    with (copy / jars[-1].name).open("ab") as jar:
        jar.write(b"\0")
    with pytest.raises(Failure, match=f"{jars[-1].name} is missing or does not have its pinned SHA-256"):
        kafka_jars()
    assert not copy.exists()
