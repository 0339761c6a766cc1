import hashlib
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from eddywall.postprocess.references import ReferenceDataError, download, load_reference


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An empty folder served on the loopback address, and its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as httpd:
        Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def one_file(monkeypatch):
    monkeypatch.setattr(download, "JHTDB_SHA256", {"profiles.txt": hashlib.sha256(b"data").hexdigest()})


def test_the_published_files_pass_their_checksums_and_load(reference_data, server, tmp_path, monkeypatch):
    folder, url = server
    for path in (reference_data / "jhtdb").iterdir():
        shutil.copyfile(path, folder / path.name)
    monkeypatch.setenv("EDDYWALL_DATA", str(tmp_path / "data"))
    assert download.download_jhtdb(base_url=url) == tmp_path / "data" / "jhtdb"
    assert load_reference("jhtdb").re_tau == pytest.approx(999.35, abs=0.01)


@pytest.mark.parametrize(("reply", "message"), [(b"<html>Sign in</html>", "wrong checksum"), (None, "404")])
def test_a_bad_reply_is_not_kept(server, one_file, no_reference_data, reply, message):
    folder, url = server
    if reply is not None:
        (folder / "profiles.txt").write_bytes(reply)
    with pytest.raises(ReferenceDataError, match=message):
        download.download_jhtdb(base_url=url, retries=0)
    assert list((no_reference_data / "jhtdb").iterdir()) == []


def test_a_damaged_copy_is_replaced_and_a_good_one_needs_no_server(server, one_file, no_reference_data):
    folder, url = server
    (folder / "profiles.txt").write_bytes(b"data")
    copy = download.download_jhtdb(base_url=url) / "profiles.txt"
    copy.write_bytes(b"da")
    download.download_jhtdb(base_url=url)
    (folder / "profiles.txt").unlink()
    download.download_jhtdb(base_url=url)
    assert copy.read_bytes() == b"data"
