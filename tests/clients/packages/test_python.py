"""The installed Python package, against the server of the current checkout."""

import os
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import leasehold._client
from leasehold import Client, Conflict, LeaseholdError, LeaseLost

CABLE = os.environ["CABLE"]
direct = Client.local(agent="direct")
cabled = Client(CABLE, os.environ["KEY"], os.environ["PROJECT"])


def steer(how):
    build_opener(ProxyHandler({})).open(f"{CABLE}/{how}", b"").close()


def listed(part="claims"):
    return direct.call("claims_list", all=True)[part]


def break_lease(lease):
    subprocess.run(["leasehold", "break", lease.claim_id, "-m", "stuck"], check=True, capture_output=True)


class Leases(unittest.TestCase):
    def test_a_lease_outlasts_its_length_and_ends_with_its_block(self):
        with direct.lease("a.py", reason="tidy", ttl=4) as lease:
            time.sleep(5)
            lease.check()
            with self.assertRaises(Conflict) as refused, direct.lease("a.py", wait=0):
                self.fail("it was granted twice")
            self.assertEqual([(it.owner, it.reason) for it in refused.exception.holders], [(lease.agent, "tidy")])
        self.assertEqual(listed(), [])

    def test_waiters_keep_their_order_across_rounds(self):
        def take(name):
            with direct.lease(locks="db", reason=name) as lease:
                return lease.fence

        leasehold._client.ROUND_SECS = 1
        with ThreadPoolExecutor() as pool, direct.lease(locks="db") as first:
            turns = []
            for name in "abc":
                turns.append(pool.submit(take, name))
                while len(listed("waiters")) < len(turns):
                    time.sleep(0.05)
            time.sleep(2)
        fences = [first.fence] + [turn.result() for turn in turns]
        self.assertEqual(fences, sorted(set(fences)))

    def test_an_error_in_the_block_releases(self):
        with self.assertRaises(KeyError), direct.lease(any_of=["x", "y"], scope="tenant") as lease:
            self.assertEqual(lease.chosen, ["x"])
            raise KeyError
        self.assertEqual(direct.call("claims_list", all=True, scope="tenant")["claims"], [])

    def test_a_break_is_reported(self):
        told = threading.Event()
        with self.assertRaises(LeaseLost), direct.lease("a.py", ttl=4, on_lost=lambda _: told.set()) as lease:
            break_lease(lease)
            self.assertTrue(told.wait(60))
            self.assertRaises(LeaseLost, lease.check)
        # The block ends before any renewal could tell.
        with self.assertRaises(LeaseLost), direct.lease("a.py") as lease:
            break_lease(lease)

    def test_the_loss_of_a_part_is_a_loss(self):
        with direct.lease([Path("a.py"), "src"], locks="db", slots=3, count=2, ttl=4) as lease:
            time.sleep(1.5)
        with self.assertRaises(LeaseLost), direct.lease(Path("a.py"), locks="db", ttl=4) as lease:
            direct.call("release", agent=lease.agent, locks=["db"])
            self.assertTrue(lease.lost.wait(60))

    def test_a_lease_that_cannot_be_renewed_is_lost_on_time(self):
        with self.assertRaisesRegex(LeaseLost, "in time"), cabled.lease("cut.py", ttl=2) as lease:
            steer("cut")
            self.assertTrue(lease.lost.wait(60))
            steer("mend")

    def test_a_call_whose_answer_is_lost_takes_effect_once(self):
        first = cabled.call("sequence_next", name="python")["number"]
        steer("lose")
        self.assertEqual(cabled.call("sequence_next", name="python")["number"], first + 1)
        steer("lose")
        with cabled.lease("a.py", wait=0) as lease:
            self.assertEqual([row["id"] for row in listed()], [lease.claim_id])
            steer("lose")

    def test_mistakes_are_named(self):
        with self.assertRaises(LeaseholdError) as refused, Client(CABLE, "wrong", "shop").lease("a.py"):
            pass
        self.assertEqual(refused.exception.status, "denied")
        self.assertRaisesRegex(ValueError, "allow_http", Client, "http://leasehold.invalid", "key", "shop")
        self.assertRaisesRegex(ValueError, "LEASEHOLD_URL", Client)


unittest.main()
