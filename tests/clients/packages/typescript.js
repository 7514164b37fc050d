// The installed TypeScript package, against the server of the current checkout.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Conflict, LeaseLost } from "leasehold-client";

const { CABLE, KEY, PROJECT } = process.env;
const direct = await Client.local({ agent: "direct" });
const cabled = new Client({ url: CABLE, key: KEY, project: PROJECT });

const steer = (how) => fetch(`${CABLE}/${how}`, { method: "POST" });
const listed = async (part = "claims") => (await direct.call("claims_list", { all: true }))[part];
const breakLease = (lease) => execFileSync("leasehold", ["break", lease.claimId, "-m", "stuck"]);

async function waiters(count) {
  while ((await listed("waiters")).length !== count) await sleep(50);
}

test("a lease outlasts its length, and ends with its callback", async () => {
  const value = await direct.withLease({ paths: ["a.ts"], reason: "tidy", ttlSecs: 4 }, async (lease) => {
    await sleep(5_000);
    lease.check();
    const refused = await direct.withLease({ paths: ["a.ts"], waitSecs: 0 }, assert.fail).catch((error) => error);
    assert.ok(refused instanceof Conflict);
    assert.deepEqual([refused.holders[0].owner, refused.holders[0].reason], [lease.agent, "tidy"]);
    return 7;
  });
  assert.deepEqual([value, await listed()], [7, []]);
});

test("waiters are served in order, and one can give up", async () => {
  const [turns, quitter] = [[], new AbortController()];
  await direct.withLease({ locks: ["db"] }, async () => {
    const quit = assert.rejects(direct.withLease({ locks: ["db"], signal: quitter.signal }, assert.fail), /abort/i);
    for (const count of [1, 2]) {
      await waiters(count);
      turns.push(direct.withLease({ locks: ["db"] }, (lease) => lease.fence));
    }
    await waiters(3);
    quitter.abort();
    await Promise.all([quit, waiters(2)]);
  });
  const [first, second] = await Promise.all(turns);
  assert.ok(first < second);
});

test("an error in the callback releases", async () => {
  const fail = (lease) => Promise.reject(new RangeError(lease.chosen.join()));
  await assert.rejects(direct.withLease({ anyOf: ["x", "y"], scope: "tenant" }, fail), new RangeError("x"));
  assert.deepEqual((await direct.call("claims_list", { all: true, scope: "tenant" })).claims, []);
});

test("a break is reported, even if the callback ends first", async () => {
  const heeding = (lease) => (breakLease(lease), sleep(60_000, undefined, { signal: lease.signal }));
  await assert.rejects(direct.withLease({ paths: ["a.ts"], ttlSecs: 4 }, heeding), LeaseLost);
  await assert.rejects(direct.withLease({ paths: ["a.ts"] }, breakLease), LeaseLost);
});

test("the loss of a part is a loss", async () => {
  await direct.withLease({ paths: ["a.ts", "src"], locks: ["db"], slots: 3, count: 2, ttlSecs: 4 }, () => sleep(1_500));
  const robbed = direct.withLease({ paths: ["a.ts"], locks: ["db"], ttlSecs: 4 }, ({ agent, signal }) =>
    Promise.all([once(signal, "abort"), direct.call("release", { agent, locks: ["db"] })]),
  );
  await assert.rejects(robbed, LeaseLost);
});

test("a lease that cannot be renewed is lost on time", async () => {
  const cut = cabled.withLease({ paths: ["cut.ts"], ttlSecs: 2 }, async (lease) => {
    await Promise.all([steer("cut"), once(lease.signal, "abort")]);
    await steer("mend");
  });
  await assert.rejects(cut, /in time/);
});

test("a call whose answer is lost takes effect once", async () => {
  const { number } = await cabled.call("sequence_next", { name: "node" });
  await steer("lose");
  assert.equal((await cabled.call("sequence_next", { name: "node" })).number, number + 1);
  await steer("lose");
  await cabled.withLease({ paths: ["a.ts"], waitSecs: 0 }, async (lease) => {
    assert.deepEqual((await listed()).map(({ id }) => id), [lease.claimId]);
    await steer("lose");
  });
});

test("mistakes are named", async () => {
  const stranger = new Client({ url: CABLE, key: "wrong", project: "shop" });
  await assert.rejects(stranger.withLease({ paths: ["a.ts"] }, assert.fail), { status: "denied" });
  assert.throws(() => new Client({ url: "http://leasehold.invalid", key: "key", project: "shop" }), /allowHttp/);
  assert.throws(() => new Client(), /LEASEHOLD_URL/);
});
