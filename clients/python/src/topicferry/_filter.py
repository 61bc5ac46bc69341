"""Handling each record once, in order."""

import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import sleep

from topicferry._record import Record
from topicferry._store import MemoryStore, Store, remember
from topicferry._values import Consumed

# Bounds the failed and the refused messages that a filter remembers. Flow control keeps them far fewer.
_MAX_WAITING = 100_000
# Seconds between the tries of a step. A nack would cost every record behind this one a delivery attempt.
_RETRY_WAITS = (0.01, 0.05, 0.25)


class OutOfTurnError(Exception):
    """A record must wait for an earlier one of its ordering key, which has failed. Nack it, and both come again."""


@dataclass(frozen=True, slots=True, eq=False)
class _Failure:
    """One attempt at a message that did not succeed."""

    message_id: str


class Filter:
    """Lets each record be handled once. Threads may share it. Give each subscription its own."""

    def __init__(self, consumed: str, store: Store | None = None) -> None:
        """Take the value FERRY_CONSUMED that `topicferry handoff` prints after the group's cutover.

        Give "none" for a subscription that has had no cutover; any other text raises ValueError. The default store is a
        `MemoryStore`.
        """
        try:
            self._consumed = Consumed(consumed)
        except ValueError as error:
            cure = "copy it whole from topicferry handoff after the cutover, or give none"
            raise ValueError(f"the text of what was consumed {error}; {cure}") from None
        self._store = MemoryStore() if store is None else store
        self._lock = threading.Condition()
        self._busy: set[str] = set()  # The IDs that are being handled.
        self._failures: OrderedDict[str, _Failure] = OrderedDict()  # By ordering key.
        self._refused: OrderedDict[str, _Failure] = OrderedDict()  # What each message has waited for, by its ID.

    def once(self, record: Record, handle: Callable[[Record], object]) -> bool:
        """Call `handle`, unless the record was handled before or consumed in Kafka, and tell whether it was called.

        Ack the message if this returns, and nack it if this raises. The record is marked only after `handle` has
        returned. Meanwhile a copy of it in another thread waits, since `handle` may yet fail.

        If `handle` or a method of the store raises an `Exception`, that step is tried again, up to 4 times in all with
        310 ms of waits. So `handle` must undo or tolerate its partial work.

        Raises:
            OutOfTurnError: An earlier record of the ordering key has failed, and must come again first.
            TypeError: `handle` or the store is async, so its work would not be done on return.
            ValueError: The record has no ID.
            BaseException: Whatever `handle` or the store raised last, unchanged.
        """
        if not record.id or record.id.endswith("."):  # All such records would count as copies of the first.
            raise ValueError("the record has no ID; give it an id, or read it from a message that has its message_id")
        if record.id in self._consumed:
            return False
        with self._lock:
            try:
                self._lock.wait_for(lambda: record.id not in self._busy)
            except BaseException:  # A signal's handler can raise here.
                self._fail_before_turn(record)
                raise
            self._busy.add(record.id)
        try:
            return self._handle(record, handle)
        finally:
            with self._lock:
                self._busy.remove(record.id)
                self._lock.notify_all()

    def _handle(self, record: Record, handle: Callable[[Record], object]) -> bool:
        try:
            seen = _call(self._store.seen, record.id)
        except BaseException:
            self._fail_before_turn(record)
            raise
        if seen:
            self._pass(record)
            return False
        if not self._take_turn(record):
            raise OutOfTurnError("an earlier record of the ordering key has failed, and must come again first")
        try:
            _call(handle, record)
            _call(self._store.mark, record.id)
        except BaseException:
            self._fail(record)
            raise
        return True

    def _take_turn(self, record: Record) -> bool:
        """Refuse what the client had already received behind a failed message.

        Handled now, such a record would be dropped when it comes again after the failed one, and its key would end on
        the older value. A refused message that comes again first shows that the failed one is gone: dead-lettered, or
        handled elsewhere.
        """
        with self._lock:
            last = self._failures.get(record.ordering_key)
            if last and last.message_id != record.message_id and self._refused.get(record.message_id) is not last:
                remember(self._refused, record.message_id, last, _MAX_WAITING)
                return False
            self._failures.pop(record.ordering_key, None)
            return True

    def _fail(self, record: Record) -> None:
        if record.ordering_key:
            with self._lock:
                remember(self._failures, record.ordering_key, _Failure(record.message_id), _MAX_WAITING)

    def _fail_before_turn(self, record: Record) -> None:
        """Make later records wait for this one, unless it must itself wait for an earlier failure."""
        if self._take_turn(record):
            self._fail(record)

    def _pass(self, record: Record) -> None:
        """End the wait for a failed message that another process has handled since."""
        with self._lock:
            last = self._failures.get(record.ordering_key)
            if last and last.message_id == record.message_id:
                del self._failures[record.ordering_key]


def _call(function: Callable[..., object], argument: object) -> object:
    """Refuse a coroutine: taken for a handler's success or a store's yes, it would lose the record."""
    result = _retry(function, argument)
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("the handler or the store is async; wrap it in a plain function that waits for its result")
    return result


def _retry(function: Callable[..., object], argument: object) -> object:
    for wait in _RETRY_WAITS:
        with suppress(Exception):
            return function(argument)
        sleep(wait)
    return function(argument)
