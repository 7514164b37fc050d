// The fleet's devices and relays, live.

import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { follow, pages } from "../feed.js";
import { count, setClock } from "../format.js";
import { requestKey } from "../socket.js";
import {
  agent,
  badge,
  card,
  clipped,
  countdown,
  empty,
  heading,
  liveness,
  loading,
  note,
  stats,
  table,
} from "./parts.js";

const PAGES = 5;

/** @param {import("../socket.js").Socket} socket */
async function load(socket) {
  const listed = /** @type {Api.DevicePage[]} */ (await pages(socket, "bmahs_devices", {}, "after", PAGES));
  const devices = listed.flatMap((page) => page.devices);
  const { total, relays = [], relays_more = 0 } = listed[0];
  // The listing has no time of its own, but a running lease gives it away.
  const { expires_at, expires_in_secs } = devices.find((device) => device.expires_in_secs) ?? {};
  if (expires_at && expires_in_secs) setClock(Date.parse(expires_at) - expires_in_secs * 1000);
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
  const request_id = requestKey();
  ask({
    title: "Break this lease?",
    body: [
      h("p", {}, h("strong", {}, holder), " loses ", h("code", {}, id), ", and its connections are cut."),
      field("Reason", h("input", { name: "reason", required: true, autocomplete: "off" }), "Shown to the holder."),
    ],
    action: "Break lease",
    danger: true,
    submit: ({ reason }) => socket.call("device_break", { device: id, fence, reason, request_id }),
  });
}

/** @param {import("../socket.js").Socket} socket @param {Device} device */
function clear(socket, { id }) {
  ask({
    title: "End this quarantine?",
    body: h("p", {}, "The next holder gets ", h("code", {}, id), " as it is now, with no further reset."),
    action: "End quarantine",
    danger: true,
    submit: () => socket.call("device_clear", { device: id, request_id: requestKey() }),
  });
}

/** @param {import("../socket.js").Socket} socket @param {Device} device */
function actions(socket, device) {
  const button = (/** @type {string} */ label, /** @type {typeof clear} */ act) =>
    h("button", { type: "button", "aria-label": `${label} ${device.id}`, onclick: () => act(socket, device) }, label);
  return [device.fence && button("Break", breakLease), device.condition === "quarantined" && button("Clear", clear)];
}

/** @param {Device} device @param {Child} buttons */
function row(device, buttons) {
  const cells = [
    [h("strong", {}, device.name || device.id), h("code", { class: "muted block" }, device.id)],
    [device.type, clipped(device.summary || device.model, "muted")],
    [state(device), device.id_conflict && badge("duplicate id", "bad")],
    device.holder ? agent(device.holder) : "–",
    deadline(device) ? countdown(deadline(device)) : "–",
    queue(device),
    clipped(device.relay, "muted relay"),
    buttons,
  ];
  return { key: device.id, cells };
}

/** @param {Shell} shell @returns {Page} */
export function devicesPage(shell) {
  const feed = follow(shell, {
    base: "/v1/fleet",
    probe: "bmahs_devices",
    load,
    deadlines: ({ devices }) => devices.map(deadline),
  });

  function body() {
    if (!feed.data) return loading(feed.problem);
    const { devices, total, relays, moreRelays } = feed.data;
    const isAdmin = shell.account.key.role === "admin";
    const rows = devices.map((device) => row(device, isAdmin && actions(feed.socket, device)));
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
        null,
        devices.length
          ? table(["Device", "Type", "State", "Holder", "Time left", "Queue", "Relay", ""], rows)
          : empty(
              "No devices",
              "Relays report the devices that they find. With no hardware:",
              "leasehold device simulate --announce",
            ),
        total > devices.length &&
          note(`Showing and counting the first ${devices.length} of ${count(total, "device")}.`),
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
