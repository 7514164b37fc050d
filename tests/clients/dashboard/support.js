// Drives the dashboard in Chromium, against the server of the current checkout.
// Each test file takes the arguments BINARY CHROMIUM.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const [binary, executablePath] = process.argv.slice(2);
export const MARKUP = `<img src=x onerror="alert(1)">`;
/** Only ends a test that hangs. */
const PATIENCE_MS = 60_000;

export function leasehold(args, variables = {}) {
  return new Promise((resolve, reject) => {
    execFile(binary, [...args, "--json"], { env: { ...process.env, ...variables } }, (_, stdout, stderr) => {
      if (stdout) resolve(JSON.parse(stdout));
      else reject(new Error(stderr));
    });
  });
}

export async function call(tool, args, status = "ok") {
  const result = await leasehold(["call", tool, JSON.stringify(args)]);
  assert.equal(result.status, status, result.message);
  return result;
}

/** Starts a background command, and returns it with the first line that it prints. */
export async function daemon(t, args) {
  const child = spawn(binary, [...args, "--json"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  const [line] = await once(createInterface(child.stdout), "line");
  return { child, ...JSON.parse(line) };
}

/** A way to the server that can be cut, or can hold its answers up. */
async function cable(t, target) {
  const open = new Set();
  let isCut = false;
  /** The answers that are being held up. */
  let held;
  const server = createServer((near) => {
    if (isCut) return near.destroy();
    const far = connect(Number(target.port), target.hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      open.add(from);
      from.on("error", () => to.destroy()).on("end", () => to.end());
      from.on("data", (bytes) => (held && from === far ? held.push([to, bytes]) : to.write(bytes)));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    isCut = true;
    for (const socket of open) socket.destroy();
  };
  t.after(() => (cut(), server.close()));
  const mend = () => {
    for (const [to, bytes] of held ?? []) to.write(bytes);
    [isCut, held] = [false, undefined];
  };
  return { port: server.address().port, cut, hang: () => (held = []), mend };
}

const server = await leasehold(["info"]);

/** A request to the project, with no process of its own. */
export async function post(path, body) {
  const response = await fetch(`${server.url}/v1/projects/${encodeURIComponent(server.project)}/${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${readFileSync(server.key_file, "utf8").trim()}` },
    body: JSON.stringify(body),
  });
  return response.json();
}

// A project exists from its first write.
await call("claim", { agent: "founder", locks: ["founding"] });
await call("release", { agent: "founder" });

const browser = await chromium.launch({ executablePath });
after(() => browser.close());

export async function link(variables) {
  return new URL((await leasehold(["dashboard"], variables)).url);
}

/** Opens a page of its own. `faults` gathers what must never happen on it. */
export async function open(t, url) {
  const context = await browser.newContext();
  t.after(() => context.close());
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  const watch = (address) => {
    const { host, search } = new URL(address);
    if (host !== url.host || search) faults.push(`a request to ${address}`);
  };
  page.on("request", (request) => watch(request.url()));
  page.on("websocket", (socket) => watch(socket.url()));
  page.on("pageerror", (error) => faults.push(error.stack));
  await page.exposeFunction("violated", (directive) => faults.push(`a violation of ${directive}`));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => window.violated(event.violatedDirective));
  });
  await page.goto(url.href);
  return { page, faults };
}

/** A test on a signed-in page. It fails on any fault, and if markup became an element. */
export function signedIn(name, steps, address = () => link()) {
  test(name, async (t) => {
    t.after(async () => {
      const { claims } = await call("claims_list", { all: true, limit: 200 });
      for (const agent of new Set(claims.map(({ owner }) => owner))) await call("release", { agent });
    });
    const url = await address(t);
    const { page, faults } = await open(t, url);
    await page.getByText("Live", { exact: true }).waitFor();
    await steps(page, t, url);
    assert.equal(await page.locator("main img, dialog img, main b").count(), 0);
    assert.deepEqual(faults, []);
  });
}

export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (page, name) => page.getByRole("button", { name });
export const go = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();
export const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

export async function tabTo(page, locator) {
  for (let presses = 0; !(await hasFocus(locator)); presses += 1) {
    assert.ok(presses < 40, "Tab never reaches it");
    await page.keyboard.press("Tab");
  }
}

export async function createKey(page, name, role, projects = "") {
  await go(page, "Keys");
  await button(page, "New key").click();
  await page.getByRole("dialog").getByLabel("Name").fill(name);
  await page.getByRole("dialog").getByLabel("Role").selectOption(role);
  await page.getByRole("dialog").getByLabel("Projects").fill(projects);
  await button(page, "Create key").click();
  const key = await page.getByRole("dialog", { name: "Copy your key now" }).getByRole("textbox").inputValue();
  await button(page, "Done").click();
  await page.locator("dialog").waitFor({ state: "detached" });
  return key;
}

/** Like `signedIn`, through a cable. `steps` is given the page and the cable. */
export function onCable(name, steps) {
  let line;
  async function address(t) {
    const url = await link();
    line = await cable(t, new URL(url));
    url.port = line.port;
    return url;
  }
  signedIn(name, (page) => steps(page, line), address);
}
