// A model on loopback that holds each request until the scenario answers it, so that several agents interleave exactly.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { askerOf, newsOf } from "./request.js";
import { gemini, serverSent, wireAt } from "./wires.js";

/** @import { AddressInfo } from "node:net" */
/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Body } from "./request.js" */
/** @import { Reply } from "./wires.js" */

/**
 * @typedef {object} Question
 * @property {string} asker
 * @property {string} news
 * @property {() => boolean} isOpen False once it is answered, or the editor has hung up.
 * @property {(reply: Reply) => void} answer
 * @property {() => void} refuse Answers with an error of the API.
 */

export class Model {
  url = "";
  /** @type {Question[]} */
  #questions = [];

  async listen() {
    const server = createServer((request, response) => {
      // An editor that is killed may leave half a request.
      this.#serve(request, response).catch(() => response.destroy());
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  }

  /** @param {string} asker */
  openQuestion(asker) {
    return this.#questions.find((question) => question.asker === asker && question.isOpen());
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  async #serve(request, response) {
    /** @type {(status: number, body: unknown) => void} */
    const sendJson = (status, body) => void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    const url = request.url ?? "";
    if (/count_?tokens/i.test(url)) return sendJson(200, { input_tokens: 1, totalTokens: 1 });
    if (url.includes(":generateContent")) return sendJson(200, gemini("{}")[0]);
    const wire = wireAt(url);
    if (!wire || request.method !== "POST") return sendJson(404, {});

    const body = /** @type {Body} */ (await json(request));
    /** @param {Reply} reply */
    const answer = (reply) => void response.writeHead(200, { "content-type": "text/event-stream" }).end(wire(reply).map(serverSent).join(""));
    const asker = askerOf(body);
    if (!asker) return answer("ok");
    this.#questions.push({
      asker,
      news: newsOf(body),
      isOpen: () => !response.writableEnded && !response.destroyed,
      answer,
      refuse: () => sendJson(400, { type: "error", error: { type: "invalid_request_error", message: "scripted" } }),
    });
  }
}
