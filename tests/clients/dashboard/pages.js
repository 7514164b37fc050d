// Each page of the dashboard, in ordinary use.
import assert from "node:assert/strict";
import { test } from "node:test";
import { MARKUP, button, call, createKey, daemon, go, hasFocus, leasehold, link, open, post, region, signedIn, tabTo } from "./support.js";

test("the root leads to a guarded page that says how to sign in", async (t) => {
  const { page, faults } = await open(t, new URL("/", await link()));
  await page.getByText("leasehold dashboard").waitFor();
  const headers = (await page.reload()).headers();
  assert.match(headers["content-security-policy"], /default-src 'none'.*frame-ancestors 'none'/);
  assert.doesNotMatch(headers["content-security-policy"], /unsafe|\*/);
  assert.deepEqual([headers["x-content-type-options"], headers["referrer-policy"]], ["nosniff", "no-referrer"]);
  assert.deepEqual(faults, []);
});

signedIn("a code signs in once, and leaves the URL", async (page, t, url) => {
  assert.doesNotMatch(page.url(), /code=/);
  await page.reload();
  await page.getByText("Nothing is held").waitFor();
  const second = await open(t, url);
  await second.page.getByText("That link has been used").waitFor();
  assert.equal(await second.page.evaluate(() => localStorage.length), 0);

  const token = await page.evaluate(() => localStorage.getItem("leasehold.token"));
  await Promise.all([page.waitForResponse("**/v1/sessions/current"), button(page, "Sign out").click()]);
  assert.equal((await fetch(new URL("/v1/tenant", url), { headers: { authorization: `Bearer ${token}` } })).status, 401);
  await page.getByText("You have signed out").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});

signedIn("holds, waits and expiries arrive live, with markup as text", async (page) => {
  const [held, queue] = [region(page, "Held now"), region(page, "Queue")];
  await call("claim", { agent: "<b>first", paths: ["src/<b>a.rs"], locks: ["<b>lock"], reason: MARKUP });
  await held.getByText("src/<b>a.rs", { exact: true }).waitFor();
  for (const text of ["<b>first", MARKUP]) assert.equal(await held.getByText(text, { exact: true }).count(), 2);

  const waiting = call("claim", { agent: "second", paths: ["src"], reason: MARKUP, wait_secs: 100 });
  await queue.getByText(MARKUP).waitFor();
  await region(page, "Most contended").getByText("1× blocked").waitFor();
  await call("release", { agent: "<b>first" });
  await waiting;
  await queue.getByText("Nobody is waiting").waitFor();
  await held.getByText("second").waitFor();
  for (const name of [/^Waited: src,/, /^Held: src,/, /^Held: src\/<b>a.rs/]) {
    assert.equal(await region(page, "Timeline").getByRole("img", { name }).count(), 1, String(name));
  }

  await call("claim", { agent: "brief", paths: ["brief.rs"], ttl_secs: 1 });
  await region(page, "Timeline")
    .getByRole("img", { name: /^Expired or broken: brief.rs/ })
    .waitFor();
  assert.equal(await held.getByText("brief.rs").count(), 0);
  await go(page, "Projects");
  await page.getByRole("table").getByRole("link").click();
  await held.getByText("second").waitFor();
});

signedIn("the board arrives live, with markup as text, and a question is answered", async (page) => {
  await page.getByRole("link", { name: "Board", exact: true }).click();
  await page.getByText("Nothing needs you").waitFor();
  await call("task_create", { agent: "planner", title: `Task ${MARKUP}`, paths: ["<b>.rs"] });
  await call("memory_write", { agent: "planner", title: "<b>Rounding", body: `Cents ${MARKUP}` });
  await call("memory_write", { agent: "planner", title: "Taxes", body: "After discounts" });
  await call("message_send", { agent: "asker", to: "human", text: `May I? ${MARKUP}` });
  await region(page, "Tasks").getByText(`Task ${MARKUP}`).waitFor();
  await region(page, "Messages").getByText(`May I? ${MARKUP}`).waitFor();

  await button(page, "Answer asker").click();
  await page.getByRole("dialog").getByLabel("Reply").fill("Yes");
  await button(page, "Send and close").click();
  await page.getByText("Nothing needs you").waitFor();
  const [{ from, text }] = (await call("status", { agent: "asker" })).inbox;
  assert.deepEqual([from, text], ["human", "Yes"]);

  await button(page, "Blocked").click();
  await page.getByText("No tasks").waitFor();
  await page.getByLabel("Search notes").fill("cents");
  await button(page, "Taxes").waitFor({ state: "detached" });
  await button(page, "<b>Rounding").click();
  await page.getByRole("dialog").getByText(`Cents ${MARKUP}`).waitFor();
});

signedIn("branches and their conflicts arrive live, and leave with their checkout", async (page) => {
  await page.getByRole("link", { name: "Branches", exact: true }).click();
  await page.getByText("No branch has reported yet").waitFor();
  async function exchange(branch) {
    assert.equal((await post("frames", { protect: { id: 1, request: { branch } } })).result.result.status, "ok");
  }
  const files = ["src/cart.rs", "CHANGELOG.md", MARKUP].map((path) => ({ path, new: "1".repeat(40) }));
  const report = (agent, branch, rows) =>
    exchange({
      checkout: agent,
      state: { agent, branch, base_branch: "origin/main", editor: "claude", machine: "desk", summary: { files } },
      findings: { rows },
    });
  await report("ana", "coupons", [{ path: "CHANGELOG.md", kind: "content", lines: [[1, 1]] }]);
  await report("ben", "<b>taxes", [
    { other: "ana", path: "src/cart.rs", kind: "content", lines: [[12, 18]] },
    { other: "ana", path: "CHANGELOG.md", kind: "content", lines: [[1, 2]] },
    { other: "ana", path: MARKUP, kind: "clean" },
  ]);
  const pair = (text) => region(page, "Conflicts").getByRole("listitem").filter({ hasText: text });
  await go(page, "Projects");
  await region(page, "Needs you").getByRole("listitem").filter({ hasText: "<b>taxes and coupons, in 2 files" }).getByRole("link").click();
  await pair("<b>taxes").getByText("lines 12–18 in <b>taxes").waitFor();
  assert.match(await pair("<b>taxes").innerText(), /ben\s+and\s+coupons\s+ana\s+2 files/);
  await pair("origin/main").getByText("line 1 in coupons").waitFor();
  await region(page, "Clean overlaps").getByText(MARKUP).waitFor();
  await region(page, "Live branches").getByText("3 conflicts").waitFor();
  const hottest = region(page, "Files that conflict most").getByRole("listitem").first();
  assert.match(await hottest.innerText(), /CHANGELOG.md\s+2 pairs/);
  assert.equal(await page.locator("main img, main b").count(), 0);

  await exchange({ gone: ["ben"] });
  await pair("<b>taxes").waitFor({ state: "detached" });
  assert.equal(await region(page, "Live branches").getByRole("listitem").count(), 1);
});

signedIn("countdowns follow the server's clock, and are read again at zero", async (page) => {
  await page.clock.install({ time: Date.now() + 3 * 86_400_000 });
  await page.reload();
  await call("claim", { agent: "long", paths: ["long.rs"], ttl_secs: 9_000 });
  assert.match(await page.getByRole("timer").innerText(), /^2:\d\d:\d\d/);
  // A renewal sends no event.
  await call("renew", { agent: "long" });
  await page.clock.fastForward(9_001_000);
  await page.getByText(/^2:\d\d:\d\d$/).waitFor();
  await go(page, "Projects");
  assert.doesNotMatch(await page.getByRole("table").innerText(), /days ago/);
});

signedIn("a large project is cut, says so, and can be filtered", async (page) => {
  await call("claim", { agent: "wide", paths: Array.from({ length: 600 }, (_, at) => `gen/${at}.rs`) });
  await page.getByText("Not drawn: 580 more paths").waitFor();
  assert.equal(await page.getByRole("timer").count(), 20);
  await page.getByLabel("Filter leases").pressSequentially("599");
  await region(page, "Held now").getByText("gen/599.rs").waitFor();
  assert.equal(await page.getByRole("timer").count(), 1);
});

signedIn("a lease is broken by keyboard, and focus survives updates", async (page) => {
  await call("claim", { agent: "stuck", paths: ["db/schema.sql"] });
  const breaker = button(page, "Break stuck's lease on db/schema.sql");
  await tabTo(page, breaker);
  // A sibling moves the row into a new branch.
  await call("claim", { agent: "other", paths: ["db/a.sql"] });
  await button(page, "Break other's").waitFor();
  assert.ok(await hasFocus(breaker));

  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await page.locator("dialog").waitFor({ state: "detached" });
  assert.ok(await hasFocus(breaker));
  await page.keyboard.press("Enter");
  await page.keyboard.type(MARKUP);
  await page.keyboard.press("Enter");
  await breaker.waitFor({ state: "detached" });
  await region(page, "Latest events").getByText(`: ${MARKUP}`).waitFor();
  assert.ok(await hasFocus(page.getByRole("main")));
  const { lost } = await call("claims_list", { agent: "stuck" });
  assert.deepEqual([lost[0].cause, lost[0].reason], ["broken", MARKUP]);
});

signedIn("devices and relays arrive live", async (page, t) => {
  await go(page, "Devices");
  await page.getByText("No relay has connected").waitFor();
  const { url } = await daemon(t, ["device", "simulate", "--id", "lamp", "--name", MARKUP]);
  const relay = await daemon(t, ["relay", "--no-discovery", "--device", url]);
  const lamp = page.getByRole("row").filter({ hasText: MARKUP });
  await lamp.getByText("free").waitFor();
  await call("bmahs_occupy", { agent: "ui-tests", device: "lamp" });
  await lamp.getByText("ui-tests").waitFor();
  const queued = call("bmahs_occupy", { agent: "next-up", device: "lamp", wait_secs: 100 });
  await lamp.getByText("next-up").waitFor();
  await button(page, MARKUP).click();
  await page.getByRole("dialog").getByText("next-up").waitFor();
  await button(page, "Close").click();
  await button(page, "Break lamp").click();
  await page.getByRole("dialog").getByLabel("Reason").fill("stuck");
  await button(page, "Break lease").click();
  await queued;
  await call("bmahs_release", { agent: "next-up" });
  await lamp.getByText("free").waitFor();
  assert.equal((await call("bmahs_devices", { agent: "ui-tests" })).lost[0].reason, "stuck");
  relay.child.kill();
  await lamp.getByText("offline").waitFor();
  await region(page, "Relays").getByText("away").waitFor();
});

signedIn("a key is shown once, works, and is revoked", async (page, _, url) => {
  const key = await createKey(page, "ci", "agent");
  await button(page, "Revoke ci").waitFor();
  assert.ok(!(await page.content()).includes(key));
  const claimed = await leasehold(["call", "status", "{}"], { LEASEHOLD_URL: url.origin, LEASEHOLD_KEY: key });
  assert.equal(claimed.status, "ok");

  await button(page, "New key").click();
  await page.getByRole("dialog").getByLabel("Name").fill(" ");
  await button(page, "Create key").click();
  assert.match(await page.getByRole("dialog").getByRole("alert").innerText(), /name/);
  await button(page, "Cancel").click();

  await button(page, "Revoke ci").click();
  await button(page, "Revoke key").click();
  await page.getByRole("row", { name: /^ci / }).getByText("revoked").waitFor();
  await go(page, "Usage");
  await region(page, "Calls by day")
    .getByText(/^\d{4}-\d\d-\d\d$|No calls counted/)
    .first()
    .waitFor();
});

signedIn("an invitation's link explains itself in a browser, and then still works", async (page, t, url) => {
  await go(page, "Keys");
  await button(page, "Invite").click();
  await page.getByRole("dialog").getByLabel("Name").fill("guest");
  await button(page, "Make the link").click();
  const invitation = await page.getByRole("textbox", { name: "Link" }).inputValue();
  const guest = await open(t, new URL(invitation));
  assert.equal(await guest.page.getByRole("textbox").inputValue(), `leasehold join '${invitation}'`);
  const body = JSON.stringify({ code: invitation.split("#")[1], name: "other" });
  assert.equal((await (await fetch(new URL("/v1/join", url), { method: "POST", body })).json()).name, "guest");
  assert.deepEqual(guest.faults, []);
});

signedIn("a viewer has no admin controls, and is signed out with its key", async (admin, t, url) => {
  await call("claim", { agent: "seen", paths: ["seen.rs"] });
  const key = await createKey(admin, "wall", "viewer");
  const { page, faults } = await open(t, await link({ LEASEHOLD_URL: url.origin, LEASEHOLD_KEY: key }));
  await region(page, "Held now").getByText("seen.rs").waitFor();
  assert.equal(await button(page, /^Break /).count(), 0);
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), ["Projects", "Devices"]);
  await page.goto(`${url.origin}/dashboard#view=keys`);
  await page.getByRole("heading", { name: "Projects", exact: true }).waitFor();
  await go(page, "Devices");
  await region(page, "Relays").waitFor();

  await go(page, "Projects");
  await page.getByRole("table").getByRole("link").waitFor();
  await button(admin, "Revoke wall").click();
  await button(admin, "Revoke key").click();
  await admin
    .getByRole("row", { name: /^wall / })
    .getByText("revoked")
    .waitFor();
  await page.getByText("Your session has ended").waitFor();
  assert.deepEqual(faults, []);
});
