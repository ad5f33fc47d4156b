import hashlib
import os

import numpy as np

from cytotopics.runner.input_files import digests_of, last_digests, remember_digests


def test_any_changed_byte_gives_the_new_sha256_though_size_and_date_stay(tmp_path):
    path, rng = tmp_path / "tube.fcs", np.random.default_rng(0)
    content = bytearray(rng.bytes(700_000))
    path.write_bytes(content)
    status, last = path.stat(), digests_of(path)
    for place in [0, len(content) - 1, *rng.integers(len(content), size=5)]:
        content[place] ^= 1
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        last = digests_of(path, last)
        assert last.sha256 == hashlib.sha256(content).hexdigest()


def test_the_same_content_takes_its_sha256_from_the_last_run(tmp_path):
    (path := tmp_path / "tube.fcs").write_bytes(b"events")
    remember_digests(tmp_path / "out", {path: digests_of(path)._replace(sha256="remembered")})
    assert digests_of(path, last_digests(tmp_path / "out")[path]).sha256 == "remembered"


def test_a_damaged_or_missing_memory_is_no_memory(tmp_path):
    (path := tmp_path / "tube.fcs").write_bytes(b"events")
    assert last_digests(tmp_path / "out") == last_digests(path) == {}
    remember_digests(tmp_path / "out", {path: digests_of(path)})
    [stored] = (tmp_path / "out").glob("*/*")
    stored.write_bytes(stored.read_bytes().replace(b"tube", b"tuba"))
    assert last_digests(tmp_path / "out") == {}
