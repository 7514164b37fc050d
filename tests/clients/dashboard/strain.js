// The dashboard with many rows, races, a slow server and mistakes.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { button, call, createKey, daemon, go, leasehold, link, onCable, open, post, region, signedIn } from "./support.js";

const dialog = (page) => page.getByRole("dialog");
const tab = (page, name) => page.getByRole("group", { name: "Project" }).getByRole("link", { name });

async function submitBreak(page) {
  await dialog(page).getByLabel("Reason").fill("stuck");
  await button(page, "Break lease").click();
}

/** Set these to try larger projects. */
const [LEASES, TASKS] = [Number(process.env.DASHBOARD_LEASES ?? 450), Number(process.env.DASHBOARD_TASKS ?? 56)];

async function repeat(times, tool, args) {
  let next = 0;
  async function work() {
    while (next < times) assert.equal((await post(`tools/${tool}`, args(next++))).status, "ok");
  }
  await Promise.all(Array.from({ length: 32 }, work));
}

signedIn("a break is refused once its lease has been handed over", async (page) => {
  const { claim_id } = await call("claim", { agent: "a", paths: ["a.rs"] });
  await button(page, "Break a's lease").click();
  await call("claim_transfer", { agent: "a", claim_id, to: "b" });
  await submitBreak(page);
  await dialog(page).getByText("has changed hands").waitFor();
  assert.equal((await call("claim_check", { claim_id })).owner, "b");
});

signedIn("the oldest of many leases is found, opened and broken", async (page) => {
  const held = region(page, "Held now");
  const { claim_id } = await call("claim", { agent: "elder", paths: ["oldest.rs"], ttl_secs: 3_600 });
  await repeat(LEASES, "claim", (at) => ({ agent: `crowd-${at % 20}`, paths: [`many/${at}.rs`], ttl_secs: 3_600 }));
  await held.getByText(`Page 1; ${(LEASES - 99).toLocaleString("en")} older`).waitFor();
  await held.getByRole("button", { name: "Older" }).click();
  await held.getByText(`Page 2; ${(LEASES - 199).toLocaleString("en")} older`).waitFor();
  await page.getByLabel("Filter leases").fill(" OLDEST ");
  await held.getByRole("button", { name: "oldest.rs", exact: true }).click();
  await dialog(page).getByText(claim_id).waitFor();
  await button(page, "Close").click();
  await button(page, "Break elder's lease").click();
  await submitBreak(page);
  await held.getByText("No match").waitFor();

  await button(page, "Breaks").click();
  await region(page, "Latest events").getByRole("button", { name: "oldest.rs" }).click();
  assert.match(await dialog(page).innerText(), /Broken by\s+\S+\s+Why\s+stuck/);
});

signedIn("the first of many tasks is found and opened", async (page) => {
  await call("task_create", { agent: "planner", title: "The very first", description: "Round the cents" });
  await repeat(TASKS, "task_create", (at) => ({ agent: "planner", title: `Chore ${at}` }));
  await tab(page, "Board").click();
  await region(page, "Tasks").getByText("older", { exact: false }).first().waitFor();
  await page.getByLabel("Search tasks").fill("very first ");
  await button(page, "The very first").click();
  await dialog(page).getByText("Round the cents").waitFor();
});

signedIn("a claim made again shows its new reason and length, in full on a phone", async (page) => {
  await page.setViewportSize({ width: 360, height: 700 });
  const [agent, reason] = ["a-very-long-name-".repeat(3), `${"a long reason ".repeat(12)}END`];
  await call("claim", { agent, paths: ["a.rs"], reason: "first" });
  await region(page, "Held now").getByText("first").waitFor();
  await call("claim", { agent, paths: ["a.rs"], reason, ttl_secs: 9_000 });
  await page.getByText(/^2:\d\d:\d\d$/).waitFor();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await region(page, "Held now").getByRole("button", { name: "a.rs", exact: true }).press("Enter");
  for (const text of [agent, reason]) {
    assert.ok(await dialog(page).getByText(text).evaluate((it) => it.scrollWidth <= it.clientWidth));
  }
});

signedIn("the first screen shows what needs a person, as it happens", async (page, t) => {
  await call("claim", { agent: "ci", locks: ["staging"], scope: "tenant" });
  await call("message_send", { agent: "asker", to: "human", text: "May I?" });
  await tab(page, "Board 1").waitFor();
  assert.match(await page.title(), /^\(1\) /);
  await go(page, "Projects");
  const needs = region(page, "Needs you");
  await button(page, "Answer asker").click();
  await button(page, "Send and close").click();
  await needs.getByText("Nothing needs you").waitFor();
  await page.getByRole("row", { name: /^Locks of the whole tenant 1 0 / }).waitFor();

  await leasehold(["send", "human", "Which port?"], { LEASEHOLD_PROJECT: "brand/new" });
  await page.getByRole("table").getByText("brand/new").waitFor();
  await needs.getByText("Which port?").waitFor();
  writeFileSync("relay.toml", `[[resource]]\nid = "bench"\ncommand = "cat"\ncheck = "false"`);
  await daemon(t, ["relay", "--no-discovery", "--config", "relay.toml"]);
  await needs.getByText("quarantined", { exact: true }).waitFor();
  assert.match(await page.title(), /^\(2\) /);

  await call("claim", { agent: "slow", paths: ["a.rs"] });
  await call("claim", { agent: "patient", paths: ["a.rs"], keep_place: true }, "conflict");
  await page.getByRole("row", { name: /^local\S* 1 1 |^\S*shop\S* 1 1 / }).waitFor();
  await page.clock.setFixedTime(Date.now() + 130_000);
  await needs.getByText("long wait").waitFor();
  await call("release", { agent: "slow" });
  await call("claim", { agent: "patient", paths: ["a.rs"] });
});

signedIn("a link in a new tab is signed in, or goes on after signing in", async (page, t) => {
  const bookmark = page.url().replace(/#.*/, "#view=devices");
  const second = await page.context().newPage();
  await second.goto(bookmark);
  await region(second, "Relays").waitFor();

  const { page: fresh } = await open(t, new URL(bookmark));
  await fresh.getByText("Sign in from your terminal").waitFor();
  await (await fresh.context().newPage()).goto((await link()).href);
  await region(fresh, "Relays").waitFor();
});

signedIn("a mistyped or forbidden project is named as such", async (page, t, url) => {
  await page.goto(`${url.origin}/dashboard#project=acme/shpo`);
  await page.getByText("No project has this name").waitFor();
  assert.equal(await page.getByText("Live", { exact: true }).count(), 0);
  await leasehold(["claim", "a.rs"], { LEASEHOLD_PROJECT: "acme/shpo" });
  await region(page, "Held now").getByText("a.rs").waitFor();

  const key = await createKey(page, "narrow", "agent", "git@github.com:Acme/Shop.git");
  await page.getByRole("row", { name: /^narrow / }).getByText("github.com/acme/shop").waitFor();
  const narrow = await open(t, await link({ LEASEHOLD_URL: url.origin, LEASEHOLD_KEY: key }));
  await narrow.page.getByText("This project cannot be opened").waitFor();
  assert.equal(await narrow.page.getByRole("status").innerText(), "");

  await button(page, "New key").click();
  for (const name of ["build box", "构建机"]) {
    await dialog(page).getByLabel("Name").fill(name);
    await button(page, "Create key").click();
    await dialog(page).getByRole("alert").getByText(/^The name .*letters/).waitFor();
  }
});

onCable("a slow key cannot be cancelled, and is shown even if its dialog is closed", async (page, line) => {
  await go(page, "Keys");
  await page.getByRole("table").waitFor();
  await button(page, "New key").click();
  await dialog(page).getByLabel("Name").fill("slow");
  line.hang();
  await button(page, "Create key").click();
  await button(page, "Working…").waitFor();
  assert.ok(await button(page, "Cancel").isDisabled());
  await dialog(page).getByText("not known whether").waitFor();
  await button(page, "Close").click();
  line.mend();
  assert.match(await page.getByRole("textbox", { name: "Key", exact: true }).inputValue(), /^lh1\./);
});

onCable("a server that hangs is reported, and so is a break of unknown outcome", async (page, line) => {
  await call("claim", { agent: "a", paths: ["a.rs"] });
  await page.clock.install();
  await page.reload();
  await button(page, "Break a's lease").click();
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 1_000));
  line.hang();
  await submitBreak(page);
  await page.clock.runFor(10_000);
  await dialog(page).getByText("it is not known whether this has happened. It is safe").waitFor();
  assert.match(await page.locator("#notice").innerText(), /The server does not answer/);
});

onCable("offline, it keeps what it knew, says so, and catches up", async (page, line) => {
  await call("claim", { agent: "early", paths: ["early.rs"] });
  await region(page, "Held now").getByText("early.rs").waitFor();
  line.cut();
  await page.getByRole("status").getByText("The server does not answer").waitFor();
  assert.equal(await region(page, "Held now").getByText("early.rs").count(), 1);
  await call("claim", { agent: "late", paths: ["late.rs"] });
  line.mend();
  await region(page, "Latest events").getByText("late.rs").waitFor();
  assert.equal(await page.getByRole("status").innerText(), "");
});
