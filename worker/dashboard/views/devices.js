// The fleet's devices and relays, live.

import { ask, inspect, reasonField } from "../dialog.js";
import { h } from "../dom.js";
import { follow, pages } from "../feed.js";
import { count, duration, now } from "../format.js";
import {
  agent,
  badge,
  block,
  card,
  countdown,
  empty,
  heading,
  liveness,
  loading,
  note,
  opener,
  search,
  stats,
  table,
  who,
} from "./parts.js";

const ROWS = 200;
const PAGES = 50;

/** @param {Shell} shell @param {number} [gapMs] */
export function followFleet(shell, gapMs) {
  const deadlines = (/** @type {{devices: Device[]}} */ { devices }) => devices.map(deadline);
  return follow(shell, { base: "/v1/fleet", probe: "bmahs_devices", load, deadlines, gapMs });
}

/** @param {import("../socket.js").Socket} socket */
async function load(socket) {
  const listed = /** @type {Api.DevicePage[]} */ (await pages(socket, "bmahs_devices", {}, "after", PAGES));
  const devices = listed.flatMap((page) => page.devices);
  const { total, relays = [], relays_more = 0 } = listed[0];
  return { devices, total, relays, moreRelays: relays_more };
}

/** @param {Device} device */
function deadline({ busy, expires_at, until }) {
  return !busy ? 0 : expires_at ? Date.parse(expires_at) : (until ?? 0) * 1000;
}

/** @param {Device} device */
function state({ condition, quarantine = "", online, busy }) {
  if (condition === "quarantined") return [badge("quarantined", "bad"), h("span", { class: "muted block" }, quarantine)];
  if (!online) return badge("offline", "bad");
  if (condition === "resetting") return badge("being reset", "warn");
  return busy ? badge("in use", "warn") : badge("free", "good");
}

/** @param {Device} device */
function queue({ queue = [], queue_more = 0 }) {
  if (!queue.length) return "–";
  const names = queue.map((waiter) => h("li", {}, agent(waiter.agent)));
  return [h("ol", { class: "queue" }, names), queue_more > 0 && note(`and ${queue_more} more`)];
}

/** @param {import("../socket.js").Socket} socket @param {Device} device */
function breakLease(socket, { id, holder, fence }) {
  ask({
    title: "Break this lease?",
    body: [
      h("p", {}, h("strong", {}, holder), " loses ", h("code", {}, id), ", and its connections are cut."),
      h("p", { class: "muted" }, `Fence ${fence}.`),
      reasonField(),
    ],
    action: "Break lease",
    danger: true,
    submit: ({ reason }, request_id) => socket.call("device_break", { device: id, fence, reason, request_id }),
    refusals: {
      conflict: "Nothing was broken: this device has changed hands since you opened this. Look at it again.",
      not_found: "Nothing was broken: this lease has ended already.",
    },
  });
}

/** @param {import("../socket.js").Socket} socket @param {Device} device */
function clear(socket, { id }) {
  ask({
    title: "End this quarantine?",
    body: h("p", {}, "The next holder gets ", h("code", {}, id), " as it is now, with no further reset."),
    action: "End quarantine",
    danger: true,
    submit: (_, request_id) => socket.call("device_clear", { device: id, request_id }),
  });
}

/** @param {import("../socket.js").Socket} socket @param {Device} device */
function actions(socket, device) {
  const button = (/** @type {string} */ label, /** @type {typeof clear} */ act) =>
    h("button", { type: "button", "aria-label": `${label} ${device.id}`, onclick: () => act(socket, device) }, label);
  return [device.fence && button("Break", breakLease), device.condition === "quarantined" && button("Clear", clear)];
}

/** @param {Device} device */
function showDevice(device) {
  const waiters = (device.queue ?? []).map((waiter) => {
    const waited = `for ${duration(now() - Date.parse(waiter.since))}`;
    return h("li", {}, agent(waiter.agent), ` ${waited}`, block(who(waiter), "muted"), block(waiter.reason));
  });
  inspect(device.name || device.id, [
    ["Id", h("code", {}, device.id)],
    ["Type", device.type],
    ["Summary", device.summary],
    ["Model", device.model],
    ["State", state(device)],
    ["Holder", device.holder],
    ["Fence", device.fence && h("code", {}, device.fence)],
    ["Queue", waiters.length ? [h("ol", { class: "queue" }, waiters), device.queue_more ? `and ${device.queue_more} more` : ""] : "Nobody waits"],
    ["Relay", device.relay],
  ]);
}

/** @param {Device} device @param {Child} buttons */
function row(device, buttons) {
  const cells = [
    [opener(device.id, device.name || device.id, () => showDevice(device)), device.name !== device.id && h("code", { class: "muted block" }, device.id)],
    [device.type, block(device.summary || device.model, "muted")],
    [state(device), device.id_conflict && badge("duplicate id", "bad")],
    device.holder ? agent(device.holder) : "–",
    deadline(device) ? countdown(deadline(device)) : "–",
    queue(device),
    block(device.relay, "muted relay"),
    buttons,
  ];
  return { key: device.id, cells };
}

/** @param {Shell} shell @returns {Page} */
export function devicesPage(shell) {
  const feed = followFleet(shell);
  let filter = "";

  function body() {
    if (!feed.data) return loading(feed.problem);
    const { devices, total, relays, moreRelays } = feed.data;
    const isAdmin = shell.account.key.role === "admin";
    const wanted = filter.trim().toLowerCase();
    const found = devices.filter(({ id, name, type, holder }) => [id, name, type, holder].join("\n").toLowerCase().includes(wanted));
    const rows = found.slice(0, ROWS).map((device) => row(device, isAdmin && actions(feed.socket, device)));
    const relayRows = relays.map(({ id, connected }) => ({
      key: id,
      cells: [
        id,
        connected ? badge("connected", "good") : badge("away", "bad"),
        devices.filter(({ relay }) => relay === id).length,
      ],
    }));
    return [
      stats([
        ["Devices", total],
        ["Online", devices.filter(({ online }) => online).length],
        ["In use", devices.filter(({ busy }) => busy).length],
        ["Relays connected", relays.filter(({ connected }) => connected).length],
      ]),
      card(
        "Devices and resources",
        search("Filter devices", filter, (text) => {
          filter = text;
          shell.redraw();
        }),
        devices.length
          ? table(["Device", "Type", "State", "Holder", "Time left", "Queue", "Relay", ""], rows)
          : empty(
              "No devices",
              "Relays report the devices that they find. With no hardware:",
              "leasehold device simulate --announce",
            ),
        wanted && !found.length && note("No device has that in its id, name, type or holder."),
        found.length > ROWS && note(`Showing ${ROWS} of ${count(found.length, "device")}. Filter to find the others.`),
        total > devices.length &&
          note(`Loaded: the first ${devices.length} of ${count(total, "device")}.`),
      ),
      card(
        "Relays",
        null,
        relays.length
          ? table(["Relay", "State", "Devices"], relayRows)
          : empty("No relay has connected", "Start one on the devices' network:", "leasehold relay"),
        moreRelays > 0 && note(`Not listed: ${count(moreRelays, "more relay")}.`),
      ),
    ];
  }

  return { title: "Devices", problem: () => feed.problem, draw: () => [heading("Devices", liveness(feed)), body()] };
}
