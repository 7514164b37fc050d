// Holds and waits over time, a lane an agent.

import { h } from "../dom.js";
import { count, duration, now } from "../format.js";
import { agent, card, choices, colour, empty, note } from "./parts.js";

const MINUTE = 60_000;
const RANGES = /** @type {const} */ ([
  ["1 min", MINUTE],
  ["5 min", 5 * MINUTE],
  ["1 h", 60 * MINUTE],
  ["24 h", 1440 * MINUTE],
]);
const LANES = 20;
const BARS = 100;
const TRACKS = 4;
const KINDS = { held: "Held", waited: "Waited", lost: "Expired or broken", refused: "Refused" };

/** @param {string} name @param {Span[]} spans @param {number} from @param {number} to */
function lane(name, spans, from, to) {
  /** When each track is free again. @type {number[]} */
  const tracks = [];
  const percent = (/** @type {number} */ ms) => `${((100 * ms) / (to - from)).toFixed(2)}%`;
  const bars = spans.slice(-BARS).map((span) => {
    const free = tracks.findIndex((end) => end <= span.start);
    const track = free < 0 ? Math.min(tracks.length, TRACKS - 1) : free;
    tracks[track] = Math.max(tracks[track] ?? 0, span.end);
    const [start, end] = [Math.max(span.start, from), Math.min(span.end, to)];
    const title = `${KINDS[span.kind]}: ${span.what}${span.kind === "refused" ? "" : `, ${duration(end - span.start)}`}`;
    const style = `right:${percent(to - end)};width:${percent(Math.max(0, end - start))};--track:${track}`;
    const label = end - start > (to - from) / 12 && h("span", {}, span.what);
    return h("span", { class: `bar ${span.kind}`, role: "img", "aria-label": title, title, style }, label);
  });
  const style = `${colour(name)};--tracks:${tracks.length}`;
  return h("li", { "data-key": name }, agent(name), h("div", { class: "lane", style }, bars));
}

/** @param {() => void} redraw */
export function timeline(redraw) {
  let chosen = 0;

  /** @param {Span[]} spans Oldest first. @param {number} knownSince Where the loaded history begins, if it is cut. */
  return (spans, knownSince) => {
    const to = now();
    const age = to - (spans[0]?.start ?? to);
    const range = chosen || (RANGES.find(([, ms]) => ms >= age) ?? RANGES[2])[1];
    const from = to - range;
    /** @type {Map<string, Span[]>} */
    const lanes = new Map();
    for (const span of spans.filter(({ end }) => end >= from)) {
      if (!lanes.has(span.agent)) lanes.set(span.agent, []);
      lanes.get(span.agent)?.push(span);
    }
    const latest = (/** @type {Span[]} */ own) => own.at(-1)?.start ?? 0;
    const shown = [...lanes].sort(([, a], [, b]) => latest(b) - latest(a)).slice(0, LANES);
    shown.sort(([a], [b]) => a.localeCompare(b));

    /** @param {number} ms */
    const choose = (ms) => {
      chosen = ms;
      redraw();
    };
    const ticks = [`${duration(range)} ago`, `${duration(range / 2)} ago`, "now"];
    const legend = Object.entries(KINDS).map(([kind, label]) => h("span", {}, h("i", { class: `bar ${kind}` }), label));
    return card(
      "Timeline",
      choices("Range", RANGES.map(([label, ms]) => [ms, label]), range, choose),
      shown.length
        ? [
            h(
              "ul",
              { class: "lanes" },
              shown.map(([name, own]) => lane(name, own, from, to)),
            ),
            h(
              "div",
              { class: "axis" },
              ticks.map((tick) => h("span", {}, tick)),
            ),
            h("div", { class: "legend" }, legend),
          ]
        : empty("All quiet", "Nobody held or waited for anything in this range."),
      lanes.size > LANES && note(`Showing the ${LANES} most recent of ${count(lanes.size, "agent")}.`),
      shown.some(([, own]) => own.length > BARS) && note(`Showing each agent's last ${BARS} holds and waits.`),
      knownSince > from && note(`Only the last ${duration(to - knownSince)} of history is loaded.`),
    );
  };
}
