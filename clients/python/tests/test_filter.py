import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import BY_KEY, HandlerError, outcome, pulled, skip_waits
from topicferry import Filter, MemoryStore, Record, Route

PATIENCE = 60
STEPS = ("seen", "handle", "mark")
X, Y, Z = (Record(id=name, message_id=name, ordering_key="a") for name in "xyz")


class FilterTest(unittest.TestCase):
    def setUp(self):
        self.sleep = skip_waits(self)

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
            if copies:
                raise HandlerError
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

    def test_a_copy_that_stops_waiting_makes_later_records_wait(self):
        repeats, during = Filter("none"), []

        def handle(record):
            with mock.patch.object(repeats._lock, "wait", side_effect=KeyboardInterrupt):
                self.assertRaises(KeyboardInterrupt, outcome, repeats, record)
            during.append(outcome(repeats, Y))

        repeats.once(X, handle)
        self.assertEqual([*during, outcome(repeats, X), outcome(repeats, Y)], ["refused", "dropped", "handled"])

    def test_each_step_is_retried_by_itself(self):
        for i, place in enumerate(STEPS):
            with self.subTest(place):
                self.sleep.reset_mock()
                parts = mock.Mock(**{"seen.return_value": False, f"{place}.side_effect": [TypeError] * 3 + [False]})
                self.assertTrue(Filter("none", parts).once(X, parts.handle))
                self.assertEqual([call[0] for call in parts.mock_calls], [*STEPS[:i], *[place] * 3, *STEPS[i:]])
                self.assertEqual([call.args[0] for call in self.sleep.mock_calls], [0.01, 0.05, 0.25])

    def test_the_last_failure_comes_through_and_makes_later_records_wait(self):
        for i, place in enumerate(STEPS):
            for kind, tries in ((OSError, 4), (StopIteration, 4), (KeyboardInterrupt, 1)):
                with self.subTest(place=place, kind=kind):
                    errors = [kind() for _ in range(tries)]
                    parts = mock.Mock(**{"seen.return_value": False, f"{place}.side_effect": errors})
                    repeats = Filter("none", parts)
                    with self.assertRaises(kind) as caught:
                        repeats.once(X, parts.handle)
                    self.assertIs(caught.exception, errors[-1])
                    self.assertEqual([call[0] for call in parts.mock_calls], [*STEPS[:i], *[place] * tries])
                    getattr(parts, place).side_effect = None
                    self.assertEqual([outcome(repeats, r) for r in (Y, X, Y)], ["refused", "handled", "handled"])

    def test_a_store_that_fails_behind_a_failed_record_does_not_move_the_wait(self):
        store = mock.Mock(**{"seen.side_effect": [False, *[OSError] * 4, False, False]})
        repeats = Filter("none", store)
        self.assertEqual(outcome(repeats, X, failing=4), "failed")
        self.assertRaises(OSError, outcome, repeats, Y)
        self.assertEqual([outcome(repeats, r) for r in (Z, X)], ["refused", "handled"])

    def test_nothing_async_counts_as_done(self):
        async def later(_):
            return False

        for place in STEPS:
            with self.subTest(place):
                parts = mock.Mock(**{"seen.return_value": False, place: later})
                with self.assertRaisesRegex(TypeError, "async"):
                    Filter("none", parts).once(X, parts.handle)
                self.sleep.assert_not_called()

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
                outcome(repeats, Record(id="x", message_id="x" + key, ordering_key=key), failing=4)
                outcome(repeats, Record(id="y", message_id="y" + key, ordering_key=key))
        self.assertEqual((len(repeats._failures), len(repeats._refused)), (10, 10))

    def test_the_memory_store_keeps_the_last_ids(self):
        store = MemoryStore(10)
        for i in (*range(100), 90, 100):
            store.mark(str(i))
        self.assertEqual([i for i in range(101) if store.seen(str(i))], [90, *range(92, 101)])
        for capacity in (0, -1, "10", None):
            self.assertRaisesRegex(ValueError, "at least 1", MemoryStore, capacity)
