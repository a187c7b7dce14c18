import os
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes, policy
from itertools import count

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import LEASES
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.programs import program
from queueworker.syncs.maintenance.notify.mail import Mail
from queueworker.syncs.maintenance.plugin import endpoints
from tests.support.maintenance import cycle, data
from tests.support.names import IN_MAINTENANCE, REQUIRED, STATE_LABEL

TEXT = '<!channel> & "x"\r\nBcc: eve@example.com'
MESSAGE = '<https://example.com|see> {{ index .Node.Annotations "note" }}'


@pytest.fixture
def send(world):
    def prepare(type, config):
        notifier = (type, {"message": MESSAGE} | config, {"type": "periodic"})
        built = world({"default": cycle(notify="it")}, notify={"it": notifier})
        built.add(
            "n", {STATE_LABEL: IN_MAINTENANCE}, {"note": TEXT} | data(default=[IN_MAINTENANCE, REQUIRED])
        )
        [notify] = built.plan().actions
        return lambda kube=None: notify.deliver(kube)

    return prepare


def test_webhook(send, receiver):
    send("webhook", {"url": receiver.url, "headers": {"X-Token": 7}})()
    [(_, headers, body)] = receiver.requests
    assert headers["X-Token"] == "7"
    message = f"<https://example.com|see> {TEXT}"
    assert body == {"node": "n", "profile": "default", "state": IN_MAINTENANCE, "message": message}


def test_a_webhooks_own_body(send, receiver):
    body = {
        "text": '{{ .Node.Name }} says "hi"',
        "fields": [{"n": 1.5, "on": True, "state": "{{ .State }}"}],
        "none": None,
    }
    send("webhook", {"url": receiver.url, "body": body})()
    [sent] = receiver.bodies()
    assert sent == body | {
        "text": 'n says "hi"',
        "fields": [{"n": 1.5, "on": True, "state": IN_MAINTENANCE}],
    }


def test_slack_escapes_node_text_but_not_the_template(send, receiver):
    send("slack", {"hook": receiver.url, "channel": "c"})()
    text = '<https://example.com|see> &lt;!channel&gt; &amp; "x"\r\nBcc: eve@example.com'
    assert receiver.bodies() == [{"text": text, "channel": "c"}]


@pytest.mark.parametrize(
    ("type", "reply", "problem"),
    [
        ("slack", (200, "no_service"), "no_service"),
        ("webhook", (500, "oops"), "500: oops"),
        ("webhook", (302, ""), "302"),
    ],
)
def test_an_error_reply_fails(send, receiver, type, reply, problem):
    receiver.reply = lambda _: reply
    with pytest.raises(QueueworkerError, match=problem):
        send(type, {"hook": receiver.url, "channel": "c"} if type == "slack" else {"url": receiver.url})()


def test_an_error_page_cannot_echo_a_secret(send, receiver):
    receiver.reply = lambda path: (404, f"Cannot POST {path} with s3cret-token")
    with pytest.raises(QueueworkerError, match=r"404: Cannot POST /hooks/\*\*\* with \*\*\*$"):
        send("webhook", {"url": f"{receiver.url}/hooks/s3cret-path", "headers": {"X-Key": "s3cret-token"}})()


def test_a_server_that_hangs_costs_one_timeout_and_no_secret(send, receiver, monkeypatch):
    monkeypatch.setattr(endpoints, "TIMEOUT", 0.3)
    receiver.reply = lambda _: None
    for url in (f"{receiver.url}/secret", f"{receiver.url}/secret", f"http://127.0.0.1:{free_port()}/secret"):
        with pytest.raises(QueueworkerError) as raised:
            send("webhook", {"url": url})()
        assert "secret" not in str(raised.value)
    assert len(receiver.requests) == 1


def test_workers_share_one_slack_thread_per_period(send, receiver, rig):
    numbers = count(1)
    receiver.reply = lambda _: (time.sleep(0.05), (200, {"ok": True, "ts": f"1.{next(numbers)}"}))[1]
    lease = {"leaseName": "thread", "leaseNamespace": "default", "period": "1h"}
    deliver = send(
        "slackThread", {"token": "t", "channel": "c", "title": "T", "apiUrl": receiver.url} | lease
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deliver, [rig.kube] * 4))
    assert [body.get("thread_ts") for body in receiver.bodies()] == [None, *["1.1"] * 4]
    assert "<" not in receiver.bodies()[1]["text"]
    assert receiver.requests[0][1]["Authorization"] == "Bearer t"

    rig.fleet.edit("default/thread", {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}, LEASES)
    working, receiver.reply = receiver.reply, lambda _: (200, {"ok": False, "error": "invalid_auth"})
    with pytest.raises(QueueworkerError, match="invalid_auth"):
        deliver(rig.kube)
    receiver.reply = working
    deliver(rig.kube)
    assert rig.kube.get(LEASES, "default/thread")["spec"]["holderIdentity"] == "1.6"


MAIL = {
    "from": "a@example.com",
    "to": ["b@example.com", "C <c@example.com>"],
    "subject": "Hi\nBcc: x@example.com",
}
LOGIN = {"auth": True, "user": "zoë", "password": "pässwörd-密"}


class Inbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        return "250 OK"


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize(
    ("tls", "lacks"),
    [(None, "LOGIN"), ("tls_context", "PLAIN"), ("ssl_context", "LOGIN")],
    ids=["plain", "starttls", "tls"],
)
@pytest.mark.server
def test_mail(send, tmp_path, monkeypatch, tls, lacks):
    def authenticate(server, session, envelope, mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == (LOGIN["user"], LOGIN["password"])
        return AuthResult(success=is_right, handled=False)

    def mail(**config):
        address = {"address": f"127.0.0.1:{server.port}", "implicitTls": tls == "ssl_context"}
        send("mail", MAIL | LOGIN | address | config)()

    options = {"authenticator": authenticate, "auth_required": True, "auth_exclude_mechanism": [lacks]}
    options["auth_require_tls"] = tls == "tls_context"
    if tls:
        argv = (
            "req -x509 -nodes -subj /CN=mail -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -out crt"
        )
        more = ["-config", os.devnull, "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [program("openssl"), *argv.split(), *more], cwd=tmp_path, check=True, capture_output=True
        )
        options[tls] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        options[tls].load_cert_chain(tmp_path / "crt", tmp_path / "key")
    inbox = Inbox()
    server = Controller(
        inbox, "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60, **options
    )
    server.start()
    try:
        if tls:
            with pytest.raises(QueueworkerError, match="certificate verify failed"):
                mail()
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "crt"))
        mail()
        with pytest.raises(QueueworkerError, match="login of zoë: 535"):
            mail(password="wrong")
        with pytest.raises(QueueworkerError, match=r"recipient gone@example\.com.*550 No such user"):
            mail(to=["b@example.com", "gone@example.com"])
    finally:
        server.stop()
    [envelope] = inbox
    received = message_from_bytes(envelope.content, policy=policy.default)
    assert (envelope.rcpt_tos, received["Bcc"]) == (["b@example.com", "c@example.com"], None)
    assert TEXT in received.get_content()


def test_only_port_465_starts_with_tls_unasked():
    configs = [{"address": "h:465"}, {"address": "h:587"}, {"address": "h:465", "implicitTls": False}]
    mails = [Mail.model_validate(MAIL | {"message": "m"} | config) for config in configs]
    assert [mail.starts_with_tls for mail in mails] == [True, False, False]


def test_no_recipient_is_dropped_in_silence():
    bad = ["a@", "a@x.y; b@x.y", "a@x.y b@x.y"]
    good = ["root", "A@X.y", '"Doe, j@home" <j@x.y>', "Zoë <zoë@x.y>", "a@x.y (b@x.y)", "a@x.y, b@x.y"]
    config = MAIL | {"address": "h:25", "message": "m"}
    assert [to for to in bad + good if Mail.model_validate(config | {"to": [to]}).warnings()] == bad
