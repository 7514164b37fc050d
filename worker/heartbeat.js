// Keeps a slow JSON answer's connection busy with leading spaces.
//
// The runtime notices that a caller has gone only when a write to it fails, and a waiter that has
// gone must leave the queue. This is not in the wasm, so that it also outlasts a trap.

const BEAT_MS = 500;
const SPACE = new Uint8Array([0x20]);

/**
 * @param {Promise<Response>} answer
 * @returns {Promise<Response | undefined>} The answer, or nothing once a beat has passed.
 */
function withinBeat(answer) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, BEAT_MS);
    answer.then((response) => {
      clearTimeout(timer);
      resolve(response);
    });
  });
}

/**
 * @param {Promise<Response>} answer Never rejects. If it is slow, only its body reaches the caller.
 * @returns {Promise<Response>}
 */
export async function withHeartbeat(answer) {
  const quick = await withinBeat(answer);
  if (quick) return quick;
  const body = new ReadableStream({
    start: (controller) => controller.enqueue(SPACE),
    async pull(controller) {
      const response = await withinBeat(answer);
      controller.enqueue(response ? await response.bytes() : SPACE);
      if (response) controller.close();
    },
  });
  // `no-transform` keeps a compressing proxy from holding the spaces back.
  const headers = { "content-type": "application/json", "cache-control": "no-store, no-transform" };
  return new Response(body, { headers });
}
