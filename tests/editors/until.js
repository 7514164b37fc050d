import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** Far more than a busy machine needs, and far less than the five minutes after which a hook's lease ends by itself. */
const PATIENCE_MS = 120_000;

/**
 * Waits until `look` finds something, and returns it.
 * @template T
 * @param {string} what
 * @param {() => T | undefined | false} look
 * @param {number} [pauseMs]
 * @returns {Promise<T>}
 */
export async function until(what, look, pauseMs = 250) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const found = look();
    if (found) return found;
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(pauseMs);
  }
}
