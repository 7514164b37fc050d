// Keeps a slow JSON answer's connection busy with leading spaces.
//
// The runtime notices that a caller has gone only when a write to it fails, and a waiter that has
// gone must leave the queue. This is not in the wasm, so that it also outlasts a trap.

const BEAT_MS = 500;
/** With more spaces unread than this, the caller has gone. */
const UNREAD_MAX = 1;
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
 * A space each beat, and then the answer.
 * @param {Promise<Response>} answer
 * @param {() => void} onGone
 * @returns {ReadableStream<Uint8Array>}
 */
function beating(answer, onGone) {
  let isCancelled = false;
  /** @param {ReadableStreamDefaultController<Uint8Array>} controller */
  async function write(controller) {
    let response;
    do {
      // A reader that has gone does not always cancel. It may just stop reading.
      if (isCancelled || (controller.desiredSize ?? 0) < -UNREAD_MAX) onGone();
      else controller.enqueue(SPACE);
      response = await withinBeat(answer);
    } while (!response);
    const bytes = await response.bytes();
    if (isCancelled) return;
    controller.enqueue(bytes);
    controller.close();
  }
  return new ReadableStream({
    start: (controller) => void write(controller),
    cancel() {
      isCancelled = true;
      onGone();
    },
  });
}

/**
 * @param {Promise<Response>} answer Never rejects. If it is slow, only its body reaches the caller.
 * @param {Request} request
 * @returns {Promise<Response>}
 */
export async function withHeartbeat(answer, request) {
  const quick = await withinBeat(answer);
  if (quick) return quick;
  // The wasm listens for this event, which the runtime itself does not fire everywhere.
  const body = beating(answer, () => request.signal.dispatchEvent(new Event("abort")));
  // `no-transform` keeps a compressing proxy from holding the spaces back.
  const headers = { "content-type": "application/json", "cache-control": "no-store, no-transform" };
  return new Response(body, { headers });
}
