// Passes the bytes of a tenant's streams between their holders and their relays.
//
// It is an object of its own, and outside the wasm, so that no stream holds up a lease. The runtime
// buffers all that is sent, however slow the reader. So a sender needs credit, and gets more only
// when the reader has echoed a random mark that followed the bytes:
//
//   binary   bytes of the stream, in either direction
//   "+N"     to a sender: N more bytes may be sent. The first says that the ends are paired
//   "?MARK"  to a reader, which sends MARK back once it has passed on all that came before

const ENDS_MAX = 512;
/** What a message costs beyond its bytes, so that empty ones are bounded too. */
const MESSAGE_COST = 256;
const WINDOW_MIN = 32 * 1024;
const WINDOW_MAX = 1024 * 1024;
/** Busy streams widen their windows out of this. */
const SPARE = 16 * 1024 * 1024;
const PAIRING_MS = 15_000;
const CLOSING_MS = 60_000;

/** One socket, with the account of what it sends. */
class End {
  /** @type {End | undefined} */
  peer;
  window = WINDOW_MIN;
  credit = 0;
  unmarked = 0;
  /** @type {Map<string, number>} The cost of what each unanswered mark stands for. */
  marks = new Map();
  isClosed = false;
  isGone = false;

  /** @param {WebSocket} socket */
  constructor(socket) {
    this.socket = socket;
  }

  /** @param {string | ArrayBuffer} message */
  send(message) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(message);
  }

  /** @param {number} bytes */
  grant(bytes) {
    this.credit += bytes;
    this.send(`+${bytes}`);
  }
}

export class Tunnels {
  /** @type {Map<string, End>} The ends that wait for their other, by side and name. */
  #waiting = new Map();
  #count = 0;
  #spare = SPARE;

  /** @param {Request} request The front has built it, with the path `/SIDE/NAME`. */
  fetch(request) {
    const [, side, name] = new URL(request.url).pathname.split("/");
    const [own, other] = [`${side}/${name}`, `${side === "relay" ? "holder" : "relay"}/${name}`];
    if (this.#count >= ENDS_MAX || this.#waiting.has(own)) {
      const message = `This tenant has ${ENDS_MAX / 2} streams through the server, or this one already. Close some.`;
      return Response.json({ status: "unavailable", message }, { status: 429 });
    }
    const [client, socket] = Object.values(new WebSocketPair());
    const end = this.#accept(socket);
    const peer = this.#waiting.get(other);
    if (peer && !peer.isClosed) {
      this.#waiting.delete(other);
      [end.peer, peer.peer] = [peer, end];
      for (const one of [end, peer]) one.grant(WINDOW_MIN);
    } else {
      this.#waiting.set(own, end);
      setTimeout(() => {
        if (end.peer) return;
        this.#waiting.delete(own);
        this.#close(end, 1008, "the other end did not come");
      }, PAIRING_MS);
    }
    return new Response(null, { status: 101, webSocket: client });
  }

  /** @param {WebSocket} socket */
  #accept(socket) {
    const end = new End(socket);
    this.#count += 1;
    socket.binaryType = "arraybuffer";
    socket.accept();
    socket.addEventListener("message", ({ data }) => {
      if (typeof data === "string") this.#hearMark(end, data);
      else this.#pass(end, data);
    });
    for (const event of /** @type {const} */ (["close", "error"])) {
      socket.addEventListener(event, () => {
        this.#close(end, 1000, "closed");
        this.#forget(end);
      });
    }
    return end;
  }

  /** @param {End} from @param {ArrayBuffer} bytes */
  #pass(from, bytes) {
    const cost = bytes.byteLength + MESSAGE_COST;
    if (!from.peer || cost > from.credit) return this.#close(from, 1008, "sent without credit");
    from.credit -= cost;
    from.unmarked += cost;
    from.peer.send(bytes);
    if (from.unmarked >= from.window / 4) {
      const mark = crypto.randomUUID();
      from.marks.set(mark, from.unmarked);
      from.unmarked = 0;
      from.peer.send(`?${mark}`);
    }
  }

  /** @param {End} reader @param {string} mark */
  #hearMark(reader, mark) {
    const sender = reader.peer;
    const cost = sender?.marks.get(mark);
    if (!sender || cost === undefined) return this.#close(reader, 1008, "no such mark");
    if (sender.isClosed) return;
    sender.marks.delete(mark);
    const widening = Math.min(cost, WINDOW_MAX - sender.window, this.#spare);
    sender.window += widening;
    this.#spare -= widening;
    sender.grant(cost + widening);
  }

  /**
   * Closes both ends. What has been sent to each still reaches it.
   * @param {End} end @param {number} code @param {string} reason
   */
  #close(end, code, reason) {
    for (const one of [end, end.peer]) {
      if (!one || one.isClosed) continue;
      one.isClosed = true;
      if (one.socket.readyState === WebSocket.OPEN) one.socket.close(code, reason);
      setTimeout(() => this.#forget(one), CLOSING_MS);
    }
  }

  /** Until its socket has gone, an end may still have its peer's window in its buffer. @param {End} end */
  #forget(end) {
    if (end.isGone) return;
    end.isGone = true;
    this.#count -= 1;
    this.#spare += (end.peer?.window ?? WINDOW_MIN) - WINDOW_MIN;
  }
}
