import * as edits from "./edits.js";
import * as identity from "./identity.js";
import * as news from "./news.js";
import * as places from "./places.js";
import * as refusals from "./refusals.js";
import * as setup from "./setup.js";
import * as terminals from "./terminals.js";

/** @import { World } from "../world.js" */

/**
 * Every export of the other files here is a scenario.
 * @typedef {object} Scenario
 * @property {(world: World) => Promise<void>} play
 * @property {string[]} [only] The editors that it is for, if not all.
 * @property {string[]} [needs] Programs that must be installed.
 * @property {boolean} [quick] Whether `--quick` runs it.
 * @property {RegExp} [records] The payloads that `--record` keeps, by names such as `PreToolUse Edit`.
 */

/** @type {Record<string, Scenario>} */
export const SCENARIOS = { ...edits, ...identity, ...news, ...places, ...refusals, ...setup, ...terminals };
