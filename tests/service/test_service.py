"""The service, on a loopback port of its own."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from text_toys import Scripted

from sgnmt_py.cli.main import main
from sgnmt_py.decoder import Decoder
from sgnmt_py.errors import InputError, SetupError
from sgnmt_py.predictors.constraints import Constraints
from sgnmt_py.service.access import Access
from sgnmt_py.service.refusal import Refusal

uvicorn = pytest.importorskip("uvicorn")
httpx = pytest.importorskip("httpx")
LibreTranslateAPI = pytest.importorskip("libretranslatepy").LibreTranslateAPI
create_app = pytest.importorskip("sgnmt_py.service.app").create_app

KEY = "0123456789abcdef"


class Shouting(Scripted):
    """Translates into capitals. It waits at `hold` until it is released, and fails at `refuse` and `crash`."""

    context_sentences = 1

    def __init__(self):
        super().__init__(str.upper)
        self.holds, self.release = threading.Event(), threading.Event()
        self.batches, self.contexts = [], set()

    def prepare(self, job, item):
        self.contexts.add(job.sentence.context)
        if job.sentence.text == "hold":
            self.holds.set()
            assert self.release.wait(60)
        if error := {"refuse": InputError, "crash": KeyError}.get(job.sentence.text):
            raise error("a secret" if error is KeyError else "it is refused")
        return super().prepare(job, item)

    def scorer(self, prepared):
        self.batches.append(len(prepared))
        return super().scorer(prepared)


@pytest.fixture(autouse=True)
def no_proxy_or_key(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("SGNMT_API_KEY", raising=False)


@contextmanager
def serving(**keywords):
    model = Shouting()
    constrained = Decoder([model], constraints=Constraints(), threads=1)
    app = create_app(Decoder([model], beam=1, threads=1), lambda: constrained, languages=("en", "de"), **keywords)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                client.model, client.url = model, url
                yield client
        finally:
            model.release.set()
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client():
    with serving(max_request_bytes=2000, access=Access(origins=["https://tool.example"])) as client:
        yield client


def ask(client, q, **fields):
    answer = client.post("/translate", json={"q": q} | fields)
    return answer.status_code, answer.json()


def send(client, q):
    """Sends a request without waiting. Once another has been answered, the server has seen this one."""
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=120)
    connection.request("POST", "/translate", json.dumps({"q": q}).encode())
    client.get("/languages")
    return closing(connection)


def answer_on(connection):
    answer = connection.getresponse()
    return answer.status, json.load(answer)


def test_a_real_client(client):
    api = LibreTranslateAPI(client.url)
    assert api.translate("a & b 🎉", "en", "de") == "A & B 🎉"
    assert api.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]


@pytest.mark.parametrize("size", [3000, 20_000_000])
def test_a_real_client_is_told_that_its_text_is_too_large(client, size):
    with pytest.raises(urllib.error.HTTPError, match="413") as refusal:
        LibreTranslateAPI(client.url).translate("a" * size, "en", "de")
    refusal.value.close()


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"q": " a\nb\n", "source": "en-US", "target": "de", "format": "html"}},
        {"data": {"q": " a\nb\n"}},
        {"params": {"q": " a\nb\n"}},
        {"files": {"q": (None, " a\nb\n"), "target": (None, "de")}},
        {"content": '{"q": " a\\nb\\n"}'},
    ],
)
def test_every_way_to_send_the_fields(client, request_):
    assert client.post("/translate", **request_).json() == {"translatedText": " A\nB\n"}


def test_a_list_is_answered_with_lists(client):
    assert ask(client, ["a", " ", ""], source="auto", alternatives=2)[1] == {
        "translatedText": ["A", " ", ""],
        "alternatives": [[]] * 3,
        "detectedLanguage": [{"language": "en", "confidence": 0}] * 3,
    }
    assert ask(client, []) == (200, {"translatedText": []})


def test_constraints_come_with_their_text(client):
    first, second = ask(client, ["a b", "a b"], constraints=[["Z"], []])[1]["translatedText"]
    assert ("Z" in first.split(), second) == (True, "A B")
    assert "B" not in client.post("/translate", data={"q": "a b", "avoid": '["B"]'}).json()["translatedText"].split()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "q must be"),
        ('{"q": ["a", 1]}', "q must be"),
        ('{"q": "a"', "not valid JSON"),
        ('{"q": "\\ud800"}', "not valid JSON"),
        ('{"q": ' + "[" * 1900, "not valid JSON"),
        ("q=%FF", "not UTF-8"),
        ("q=a&target=fr", "translates en to de"),
        ("q=a&format=pdf", "text or html"),
        ("q=a&alternatives=-1", "whole number"),
        ('{"q": "a", "constraints": "terms.txt"}', "must be a list"),
        ('{"q": "a", "constraint": ["b"]}', 'write "constraints"'),
        ('{"q": ["a", "b"], "avoid": [["c"]]}', "for each of its texts"),
        ('{"q": "a", "constraints": ["b"], "avoid": ["b"]}', "is avoided"),
        ('{"q": ["a", "refuse"]}', "text 2: it is refused"),
    ],
)
def test_a_bad_request_gets_its_cause(client, body, cause):
    answer = client.post("/translate", content=body)
    assert answer.status_code == 400
    assert cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"files": {"q": ("a.txt", "a")}}, "not as files"),
        ({"files": {"q": (None, b"\xff")}}, "not UTF-8"),
        ({"content": "q=a", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, "cannot be read"),
    ],
)
def test_a_bad_multipart_form_gets_its_cause(client, request_, cause):
    answer = client.post("/translate", **request_)
    assert answer.status_code == 400
    assert cause in answer.json()["error"]


def test_a_large_request_is_refused_before_it_is_sent_or_as_it_streams(client):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)) as connection:
        connection.request("POST", "/translate", headers={"Content-Length": str(10**12)})
        assert answer_on(connection)[0] == 413
    assert client.post("/translate", content=iter([b"q=", b"a" * 2000])).status_code == 413
    assert client.post("/translate", params={"q": "a" * 2000}).status_code == 413


def test_waiting_requests_share_a_batch_but_no_context():
    with serving() as client, ExitStack() as stack:
        stack.enter_context(send(client, "hold"))
        assert client.model.holds.wait(60)
        connections = [stack.enter_context(send(client, text)) for text in "abcd"]
        client.model.release.set()
        assert [answer_on(each)[1]["translatedText"] for each in connections] == list("ABCD")
        assert (client.model.batches, client.model.contexts) == ([1, 4], {()})


def test_a_failure_stays_with_its_request_and_a_full_queue_refuses_at_once():
    with serving(max_queue=4) as client, ExitStack() as stack:
        stack.enter_context(send(client, "hold"))
        assert client.model.holds.wait(60)
        connections = [stack.enter_context(send(client, text)) for text in ("refuse", "crash", "a")]
        refusal = client.post("/translate", data={"q": "b"})
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        client.model.release.set()
        answers = list(map(answer_on, connections))
        assert [status for status, _ in answers] == [400, 500, 200]
        assert "secret" not in str(answers)
        assert ask(client, "b") == (200, {"translatedText": "B"})


def test_a_client_that_gives_up_frees_its_place():
    with serving(max_queue=2) as client, send(client, "hold"):
        assert client.model.holds.wait(60)
        with send(client, "abandoned"):
            assert ask(client, [])[0] == 429
        for _ in range(1000):
            if ask(client, [])[0] == 200:
                break
            time.sleep(0.01)
        client.model.release.set()
        assert ask(client, "a")[0] == 200
        assert client.model.sources == ["hold", "a"]


def test_many_clients_each_get_their_own_answers(client):
    lists = [[f"a{number} b{place}" for place in range(number * 10)] for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda texts: ask(client, texts)[1]["translatedText"], lists))
    assert answers == [[text.upper() for text in texts] for texts in lists]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://tool.example.page.example"}, 403),
        ({"Host": "page.example:5000"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "LocalHost:5000"}, 200),
        ({"Host": "[::1]:5000"}, 200),
        ({"Origin": "https://tool.example"}, 200),
    ],
)
def test_a_web_page_is_refused_unless_it_is_allowed(client, headers, status):
    for answer in (
        client.post("/translate", data={"q": "a"}, headers=headers),
        client.get("/languages", headers=headers),
    ):
        assert answer.status_code == status
        assert answer.headers.get("access-control-allow-origin") == (headers.get("Origin") if status == 200 else None)


def test_without_a_key_the_application_serves_no_other_address_whoever_runs_it():
    with pytest.raises(Refusal, match="without a key"):
        Access().check_caller({"host": "localhost"}, "192.0.2.1")


def test_a_key_is_needed_once_there_is_one():
    with serving(access=Access(KEY)) as client:
        assert [ask(client, "a", api_key=key)[0] for key in (None, "", "é", KEY[:-1], [KEY])] == [403] * 5
        assert LibreTranslateAPI(client.url, KEY).translate("a", "en", "de") == "A"
        headers = {"Authorization": f"Bearer {KEY}", "Host": "mt.example"}
        assert client.post("/translate", data={"q": "a"}, headers=headers).status_code == 200
        assert client.model.sources == ["a", "a"]


def test_a_system_must_name_its_languages():
    with pytest.raises(SetupError, match="--languages"):
        create_app(Decoder([Scripted()]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--host 0.0.0.0", "needs a key"),
        ("--host=", "needs a key"),
        ("--api_key abc", "--api_key_file"),
        ("--api_key_file {empty}", "16 characters"),
        ("--allow_origin *", "not an origin"),
        ("--port 70000", "--port"),
        ("--src_test a.txt", "is for decode.py"),
    ],
)
def test_an_unsafe_or_wrong_set_up_opens_no_socket(monkeypatch, capfd, tmp_path, line, cause):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would listen"))
    (tmp_path / "empty").touch()
    assert main(["serve", *line.format(empty=tmp_path / "empty").split()]) == 2
    assert cause in capfd.readouterr().err


def test_a_port_in_use_is_named(client, capfd):
    assert main(["serve", "--port", str(client.base_url.port)]) == 2
    assert "cannot listen" in capfd.readouterr().err


def test_the_command_gives_the_translations_of_decode_even_if_a_fork_dies(tiny_t5, tmp_path, capfd):
    options = ["--nmt_path", str(tiny_t5), "--threads", "2"]
    (tmp_path / "a.txt").write_text("A dog runs.\n")
    (tmp_path / "a.jsonl").write_text('{"text": "A dog runs.", "constraints": ["Hund"]}\n')
    for name in ("a.txt", "a.jsonl"):
        main(["decode", "--src_test", str(tmp_path / name), *options])
    expected = capfd.readouterr().out.splitlines()

    program = "from sgnmt_py.cli.main import main; main()"
    command = [sys.executable, "-c", program, "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("listening on")).split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, timeout=300) as client:
                fields = {"q": ["A dog runs."] * 2, "constraints": [[], ["Hund"]]}
                assert ask(client, **fields)[1]["translatedText"] == expected
                assert ask(client, "A dog runs.")[1]["translatedText"] == expected[0]
                if sys.platform == "linux":
                    forks = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                    os.kill(int(forks[0]), signal.SIGKILL)
                    assert ask(client, **fields)[1]["translatedText"] == expected
        finally:
            process.kill()


STUCK_SERVER = """
import threading
from sgnmt_py import Decoder
from sgnmt_py.cli import main, serve
from sgnmt_py.service.app import create_app
from sgnmt_py.service.system import System

System.decode = lambda *_: (print("decoding", flush=True), threading.Event().wait())
serve._application = lambda *_: create_app(Decoder([Scripted()]), languages=("en", "de"))
serve._SECONDS_TO_FINISH = 0.1
main.main(["serve", "--port", "0"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_does_not_wait_for_a_long_text():
    program = f"import sys; sys.path = {sys.path!r}; from text_toys import Scripted{STUCK_SERVER}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            port = int(process.stderr.readline().rpartition(":")[2])
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                connection.request("POST", "/translate", b"q=a")
                assert process.stdout.readline() == "decoding\n"
                process.send_signal(signal.SIGINT)
                assert answer_on(connection) == (503, {"error": "the server is stopping"})
            assert process.wait(120) == -signal.SIGINT
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the server fork")
def test_the_forks_end_with_a_server_that_is_killed():
    program = "import os; from sgnmt_py.service.system import Processes; forks = Processes(None, 2); os._exit(7)"
    # One that lived on would keep the pipe open.
    assert subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, timeout=120).returncode == 7
