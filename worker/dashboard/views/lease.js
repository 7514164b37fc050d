// One lease: all that is known of it, and breaking it.

import { ask, inspect, reasonField } from "../dialog.js";
import { h } from "../dom.js";
import { count, duration, moment, names, now, shortId, summary } from "../format.js";
import { block } from "./parts.js";

/** @param {Lease} lease */
export function showLease(lease) {
  const unlisted = (lease.paths_more ?? 0) + (lease.locks_more ?? 0);
  inspect(`Lease ${shortId(lease.id)}`, [
    ["Holder", lease.owner],
    ["Reason", lease.reason],
    ["Holds", [names(lease).map((name) => h("code", { class: "block" }, name)), unlisted > 0 && block(`and ${count(unlisted, "more name")}`)]],
    ["Mode", lease.mode ?? "exclusive"],
    ["Key", lease.key_name],
    ["Editor", lease.editor],
    ["Machine", lease.machine],
    ["Branch", lease.branch],
    ["Claimed", moment(lease.claimed_at)],
    ["Last heard from", moment(lease.last_seen)],
    ["Ends", `in ${duration(Date.parse(lease.expires_at) - now())}, unless it is renewed`],
    ["Id", h("code", {}, lease.id)],
    ["Fence", h("code", {}, lease.fence)],
  ]);
}

/** @param {import("../socket.js").Socket} socket @param {Lease} lease */
export function breakLease(socket, lease) {
  const { id: claim_id, fence } = lease;
  ask({
    title: "Break this lease?",
    body: [
      h("p", {}, h("strong", {}, lease.owner), " loses ", h("code", {}, summary(lease, 5)), "."),
      h("p", { class: "muted" }, `Lease ${shortId(claim_id)}, fence ${fence}. Its holder is told on its next call, and may be writing until then.`),
      reasonField(),
    ],
    action: "Break lease",
    danger: true,
    submit: ({ reason }, request_id) => socket.call("claim_break", { claim_id, fence, reason, request_id }),
    refusals: {
      conflict: "Nothing was broken: this lease has changed hands since you opened this. Look at it again.",
      not_found: "Nothing was broken: this lease has ended already.",
    },
  });
}
