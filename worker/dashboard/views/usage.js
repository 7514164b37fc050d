// Calls by day, and the tenant's quotas.

import { request } from "../api.js";
import { fetched } from "../feed.js";
import { count } from "../format.js";
import { card, empty, heading, loading, meter, note, stats, table } from "./parts.js";

const DAYS = 90;

/** @param {{day: string, calls: number, refused: number}[]} days Newest first. */
function list(days) {
  if (!days.length)
    return empty("No calls counted yet", "Projects report in batches, so the latest calls take a while to show.");
  const shown = days.slice(0, DAYS);
  const most = Math.max(1, ...shown.map(({ calls }) => calls));
  const rows = shown.map(({ day, calls, refused }) => ({
    key: day,
    cells: [day, [calls.toLocaleString(), meter(calls / most)], refused.toLocaleString()],
  }));
  return [
    table(["Day (UTC)", "Calls", "Refused"], rows),
    days.length > DAYS && note(`Showing the last ${DAYS} of ${count(days.length, "day")}.`),
  ];
}

/** @param {Shell} shell @returns {Page} */
export function usagePage(shell) {
  const feed = fetched(shell, () => request("GET", "/v1/usage"));
  const { projects, keys, calls_per_minute } = shell.account.tenant.quotas;
  const draw = () => [
    heading("Usage"),
    stats([
      ["Project quota", projects || "None"],
      ["Key quota", keys || "None"],
      ["Limit on calls a minute", calls_per_minute || "None"],
    ]),
    card("Calls by day", null, feed.data ? list(feed.data.days) : loading(feed.problem)),
  ];
  return { title: "Usage", problem: () => feed.problem, draw };
}
