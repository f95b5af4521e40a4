"""One application's queue in HAProxy: the replicas that take from it, and how much each takes."""

from collections import Counter
from collections.abc import Collection, Sequence

from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.serving.haproxy.admin import Admin, Session
from raydock_runtime.serving.health import Admission

# For each replica. It holds every unread response in memory.
MOST_UNREAD = 32

_UNLIMITED = 0
# A dead replica always has a free slot, and would be handed the whole queue before the supervisor
# had noticed. So one refused connection takes it out, which HAProxy does only with a check.
_WATCHED = "check inter 1h downinter 1s rise 1 observe layer4 error-limit 1 on-error mark-down"


class Backend:
    def __init__(self, name: str, admin: Admin) -> None:
        self.name = name
        self._admin = admin
        self._admission: Admission | None = None
        self._enabled: set[str] = set()
        # Of every server there has been. HAProxy refuses to delete a busy one, and ports recur.
        self._slots: dict[str, int] = {}
        self._unread: set[str] = set()
        self._lent: Counter[str] = Counter()

    def route(self, ports: Collection[int], admission: Admission | None) -> None:
        """Sends waiting and new requests to these ports. Those under way finish where they are."""
        if admission != self._admission:
            self._admit(admission)
        wanted = set(map(str, ports))
        for server in self._enabled - wanted:
            self._admin.order(f"disable server {self.name}/{server}")
        for server in wanted - self._slots.keys():
            self._admin.order(f"add server {self.name}/{server} {LOOPBACK}:{server} {_WATCHED}")
            self._admin.order(f"enable health {self.name}/{server}")
            self._slots[server] = _UNLIMITED
        self._set_slots(wanted)
        for server in wanted - self._enabled:
            self._admin.order(f"enable server {self.name}/{server}")
        self._enabled = wanted

    def allow_for_slow_readers(self, requests: Sequence[Session]) -> None:
        """Gives a replica one more slot for each response that its caller is slow to read.

        Serve frees a slot when the handler ends, and HAProxy only when the caller has read it all.
        """
        unread = [r for r in requests if r.backend == self.name and r.unread]
        self._lent = Counter()
        # Only those that were unread the last time too: a quick reader falls behind for a moment.
        for request in reversed([r for r in unread if r.id in self._unread]):
            if self._lent[request.server] < MOST_UNREAD:
                self._lent[request.server] += 1
            else:
                # It may have ended by now, so a refusal is no fault.
                self._admin.ask(f"shutdown session {request.id}")
        self._unread = {request.id for request in unread}
        self._set_slots(self._enabled)

    @property
    def has_lent(self) -> bool:
        return bool(self._lent)

    def _set_slots(self, servers: Collection[str]) -> None:
        for server in servers:
            slots = _UNLIMITED
            if self._admission:
                slots = self._admission.max_ongoing + self._lent[server]
            if slots != self._slots[server]:
                self._admin.order(f"set maxconn server {self.name}/{server} {slots}")
                self._slots[server] = slots

    def _admit(self, admission: Admission | None) -> None:
        self._admission = admission
        options = admission or Admission(_UNLIMITED)
        values: dict[str, int | str] = {
            "direct": int(admission is not None),
            "max_queued": options.max_queued or 2**31,
            "refusal_status": options.refusal_status,
        }
        if options.retry_after is not None:
            values["retry_after"] = options.retry_after
        for name, value in values.items():
            self._admin.set_variable(f"{self.name}_{name}", value)
