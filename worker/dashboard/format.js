// The server's clock, and numbers and times as text.

let skew = 0;

/** @param {number} serverTime */
export function setClock(serverTime) {
  skew = serverTime - Date.now();
}

export function now() {
  return Date.now() + skew;
}

/** As `9:05` or `1:09:05`. @param {number} ms */
export function clock(ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (/** @type {number} */ part) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

/** In the largest unit that leaves some precision. @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 100) return `${seconds} s`;
  if (seconds < 100 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time */
export function ago(time) {
  const ms = now() - Date.parse(time);
  return ms < 2000 ? "just now" : `${duration(ms)} ago`;
}

/** @param {string} time */
export function date(time) {
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** @param {number} amount @param {string} noun */
export function count(amount, noun) {
  return `${amount.toLocaleString()} ${noun}${amount === 1 ? "" : "s"}`;
}

/** In full, in the browser's time zone. @param {string} time */
export function moment(time) {
  return `${new Date(time).toLocaleString()} (${ago(time)})`;
}

/** The start of an id, which the command line takes too. @param {string} id */
export function shortId(id) {
  return id.slice(0, 8);
}

/** Paths, locks and the members to choose from, in one list. @param {Resources & {any_of?: string[]}} row */
export function names({ paths, locks = [], any_of }) {
  return [...paths, ...locks.map((lock) => `lock ${lock}`), ...(any_of ? [`any of ${any_of.join(" | ")}`] : [])];
}

/** The wider scopes are stored as projects, which have no branches and no board. @param {string} name */
export function hasOnlyLocks(name) {
  return projectTitle(name) !== name;
}

/** @param {string} name */
export function projectTitle(name) {
  if (name === ".leasehold/tenant") return "Locks of the whole tenant";
  return name.replace(/^\.leasehold\/machine\//, "Locks of the machine ");
}

/** The first few names, and how many follow. @param {Resources} row */
export function summary(row, shown = 2) {
  const all = names(row);
  const more = Math.max(0, all.length - shown) + (row.paths_more ?? 0) + (row.locks_more ?? 0);
  return all.slice(0, shown).join(", ") + (more ? ` and ${more.toLocaleString()} more` : "");
}
