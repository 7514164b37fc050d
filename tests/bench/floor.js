// The least that a durable reply can cost on this runtime: one row a command, with the same
// hibernatable sockets and group commit as Leasehold, and no other work.
export { Fleet, Tenant, Tunnels } from "./entry.js";

export class Project {
  /** @type {[WebSocket, string | ArrayBuffer][]} */
  #batch = [];
  #state;

  /** @param {DurableObjectState} state */
  constructor(state) {
    this.#state = state;
    state.storage.sql.exec("CREATE TABLE IF NOT EXISTS commands (body TEXT)");
  }

  fetch() {
    const { 0: client, 1: server } = new WebSocketPair();
    this.#state.acceptWebSocket(server);
    return new Response(null, { status: 101, webSocket: client });
  }

  /**
   * @param {WebSocket} socket
   * @param {string | ArrayBuffer} message
   */
  async webSocketMessage(socket, message) {
    if (this.#batch.push([socket, message]) > 1) return;
    await new Promise((resolve) => setTimeout(resolve, 0));
    for (const [sender, command] of this.#batch.splice(0)) {
      this.#state.storage.sql.exec("INSERT INTO commands VALUES (?)", command);
      sender.send('{"result":{"result":{"status":"ok"}}}');
    }
  }

  webSocketClose() {}
}

export default {
  /**
   * @param {Request} request
   * @param {{PROJECTS: DurableObjectNamespace}} env
   */
  fetch: (request, env) => env.PROJECTS.getByName("floor").fetch(request),
};
