// What a browser shows for an invitation's link. It sends the code nowhere, so nothing is used up.

import { h } from "../dom.js";
import { copyable } from "./parts.js";

/** @returns {Page} */
export function joinPage() {
  const steps = () => [
    h("h1", {}, "You are invited to Leasehold"),
    h("p", {}, "Leasehold keeps your team's AI agents from overwriting each other's work."),
    h("p", {}, "Install it, and run this in your checkout of the team's repository:"),
    copyable("Command", `leasehold join '${location.href.replaceAll("'", "%27")}'`),
    h("p", { class: "muted" }, "The link works once, within an hour of being made. Opening it here has not used it."),
  ];
  const incomplete = () => [
    h("h1", {}, "This link is cut short"),
    h("p", {}, "An invitation goes on after a #. Copy the whole link, or ask for another."),
  ];
  const draw = () => h("section", { class: "card welcome" }, location.hash.length > 1 ? steps() : incomplete());
  return { title: "Join", problem: () => "", draw };
}
