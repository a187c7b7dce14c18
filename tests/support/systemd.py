"""A bus of our own, on which a stand-in answers for systemd and logind. `make nodes` has the real ones."""

import os
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress

from jeepney import HeaderFields, MessageType, new_error, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from queueworker.sandbox.processes import running
from tests.support.rig import until

_CONFIG = """<busconfig><listen>unix:path={}</listen><auth>EXTERNAL</auth><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class Bus(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.path, self.state = directory / "bus", directory / "state"
        self.flags = [f"--host-bus={self.path}", f"--state-dir={self.state}"]
        self.units, self.inhibitors, self.reboots, self.refuses = {}, [], 0, False
        (config := directory / "bus.conf").write_text(_CONFIG.format(self.path))
        self.enter_context(
            running(["dbus-daemon", f"--config-file={config}", "--nofork"], directory / "bus.log")
        )
        connection = self.enter_context(until(self._connect))
        for name in ("systemd1", "login1"):
            connection.send_and_get_reply(message_bus.RequestName(f"org.freedesktop.{name}"))
        done = threading.Event()
        (thread := threading.Thread(target=self._serve, args=[connection, done])).start()
        self.callback(lambda: [_stop(process) for process in self.units.values()])
        self.callback(thread.join)
        self.callback(done.set)

    def _connect(self):
        with suppress(OSError):
            return open_dbus_connection(f"unix:path={self.path}")

    def _serve(self, connection, done):
        while not done.is_set():
            with suppress(TimeoutError):
                if (call := connection.receive(timeout=0.1)).header.message_type == MessageType.method_call:
                    connection.send(self._answer(call))

    def _answer(self, call):
        if self.refuses:
            return new_error(call, "org.freedesktop.DBus.Error.AccessDenied", "s", ("Access denied",))
        match call.header.fields[HeaderFields.member], call.body:
            case "ListInhibitors", _:
                return new_method_return(call, "a(ssssuu)", (self.inhibitors,))
            case "Reboot", _:
                self.reboots += 1
                return new_method_return(call)
            case "ListUnitsByPatterns", (_, [name]):
                is_running = name in self.units and self.units[name].poll() is None
                unit = (name, "", "loaded", "activating", "start", "", "/", 0, "", "/")
                return new_method_return(call, "a(ssssssouso)", ([unit] * is_running,))
            case "StartTransientUnit", (name, _, settings, _):
                settings = {key: value for key, (_, value) in settings}
                self.units[name] = subprocess.Popen(settings["ExecStart"][0][1], start_new_session=True)
                limit = threading.Timer(settings["TimeoutStartUSec"] / 1e6, _stop, [self.units[name]])
                limit.daemon = True
                limit.start()
                return new_method_return(call, "o", ("/",))


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
    process.wait()
