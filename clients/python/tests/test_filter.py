import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import BY_KEY, HandlerError, outcome, pulled
from topicferry import Filter, MemoryStore, Record, Route

PATIENCE = 60
X, Y, Z = (Record(id=name, message_id=name, ordering_key="a") for name in "xyz")


class FilterTest(unittest.TestCase):
    def test_a_copy_waits_for_the_one_that_is_being_handled(self):
        for fail, want in ((False, "dropped"), (True, "handled")):
            with self.subTest(fail=fail):
                self.assertEqual(self.copy_during_handling(fail), want)

    def copy_during_handling(self, fail):
        repeats, settled, copies = Filter("none"), threading.Event(), []
        wait = repeats._lock.wait

        def note_wait(_=None):
            settled.set()
            self.assertTrue(wait(PATIENCE))

        def handle(record):
            copies.append(pool.submit(outcome, repeats, record))
            copies[0].add_done_callback(lambda _: settled.set())
            self.assertTrue(settled.wait(PATIENCE))
            self.assertFalse(copies[0].done())
            self.assertEqual(outcome(repeats, Record(id="other")), "handled")
            if fail:
                raise HandlerError

        with ThreadPoolExecutor(1) as pool, mock.patch.object(repeats._lock, "wait", note_wait):
            if fail:
                self.assertRaises(HandlerError, repeats.once, X, handle)
            else:
                self.assertTrue(repeats.once(X, handle))
            result = copies[0].result(PATIENCE)
        self.assertEqual(repeats._busy, set())
        return result

    def test_any_failure_comes_through_and_makes_later_records_wait(self):
        for place in ("seen", "handle", "mark"):
            for error in (OSError(), StopIteration(), KeyboardInterrupt()):
                with self.subTest(place=place, error=error):
                    parts = mock.Mock(**{"seen.return_value": False, f"{place}.side_effect": error})
                    repeats = Filter("none", parts)
                    with self.assertRaises(type(error)) as caught:
                        repeats.once(X, parts.handle)
                    self.assertIs(caught.exception, error)
                    self.assertEqual((parts.handle.called, parts.mark.called), (place != "seen", place == "mark"))
                    getattr(parts, place).side_effect = None
                    self.assertEqual([outcome(repeats, r) for r in (Y, X, Y)], ["refused", "handled", "handled"])

    def test_a_store_that_fails_behind_a_failed_record_does_not_move_the_wait(self):
        store = mock.Mock(**{"seen.side_effect": [False, OSError(), False, False]})
        repeats = Filter("none", store)
        self.assertEqual(outcome(repeats, X, fail=True), "failed")
        self.assertRaises(OSError, outcome, repeats, Y)
        self.assertEqual([outcome(repeats, r) for r in (Z, X)], ["refused", "handled"])

    def test_nothing_async_counts_as_done(self):
        async def later(_):
            return False

        for place in ("seen", "handle", "mark"):
            with self.subTest(place):
                parts = mock.Mock(**{"seen.return_value": False, place: later})
                with self.assertRaisesRegex(TypeError, "async"):
                    Filter("none", parts).once(X, parts.handle)

    def test_records_without_an_id_are_not_taken_for_copies(self):
        for record in (Record(), Route(BY_KEY).record(pulled(message_id=""))):
            self.assertRaisesRegex(ValueError, "no ID", outcome, Filter("none"), record)

    def test_an_empty_store_is_used(self):
        class Ids(set):
            seen, mark = set.__contains__, set.add

        store = Ids()
        self.assertEqual((outcome(Filter("none", store), X), store), ("handled", {"x"}))

    def test_only_ascii_digits_are_an_offset(self):
        repeats = Filter("1 k.TLvYylIV.1=100")
        for offset in ("+1", "1_0", "\u0663", "\u00b2", "1\n", "9" * 5000):
            self.assertEqual(outcome(repeats, Record(id="k.TLvYylIV.1." + offset)), "handled")

    def test_what_waits_is_bounded(self):
        repeats = Filter("none")
        with mock.patch("topicferry._filter._MAX_WAITING", 10):
            for key in map(str, range(100)):
                outcome(repeats, Record(id="x", message_id="x" + key, ordering_key=key), fail=True)
                outcome(repeats, Record(id="y", message_id="y" + key, ordering_key=key))
        self.assertEqual((len(repeats._failures), len(repeats._refused)), (10, 10))

    def test_the_memory_store_keeps_the_last_ids(self):
        store = MemoryStore(10)
        for i in (*range(100), 90, 100):
            store.mark(str(i))
        self.assertEqual([i for i in range(101) if store.seen(str(i))], [90, *range(92, 101)])
        for capacity in (0, -1, "10", None):
            self.assertRaisesRegex(ValueError, "at least 1", MemoryStore, capacity)
