// How each model API streams a reply.

/**
 * @typedef {{ name: string, input: object | string }} Call
 * @typedef {string | Call[]} Reply Words, which end the turn, or tool calls.
 * @typedef {{ type?: string, [field: string]: unknown } | string} Event
 * @typedef {(reply: Reply) => Event[]} Wire
 */

let count = 0;

/** @param {string} prefix */
const newId = (prefix) => `${prefix}_${++count}`;

/** @type {Wire} */
function anthropicMessages(reply) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const blocks =
    typeof reply === "string"
      ? [{ start: { type: "text", text: "" }, delta: { type: "text_delta", text: reply } }]
      : reply.map(({ name, input }) => ({
          start: { type: "tool_use", id: newId("toolu"), name, input: {} },
          delta: { type: "input_json_delta", partial_json: JSON.stringify(input) },
        }));
  return [
    { type: "message_start", message: { id: newId("msg"), type: "message", role: "assistant", model: "scripted", content: [], usage } },
    ...blocks.flatMap(({ start, delta }, index) => [
      { type: "content_block_start", index, content_block: start },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason: typeof reply === "string" ? "end_turn" : "tool_use" }, usage },
    { type: "message_stop" },
  ];
}

/**
 * A call's name is `NAMESPACE.TOOL` here, and text as its input makes it a custom tool's.
 * @type {Wire}
 */
function openAiResponses(reply) {
  const id = newId("resp");
  const items =
    typeof reply === "string"
      ? [{ type: "message", role: "assistant", id: newId("msg"), content: [{ type: "output_text", text: reply }] }]
      : reply.map((call) => {
          const [namespace, name] = call.name.split(".");
          const common = { call_id: newId("call"), namespace, name };
          if (typeof call.input === "string") return { type: "custom_tool_call", ...common, input: call.input };
          return { type: "function_call", ...common, arguments: JSON.stringify(call.input) };
        });
  return [
    { type: "response.created", response: { id } },
    ...items.map((item) => ({ type: "response.output_item.done", item })),
    { type: "response.completed", response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
  ];
}

/** @type {Wire} */
function openAiChat(reply) {
  /** @type {(delta: object, finish_reason: string | null) => Event} */
  const chunk = (delta, finish_reason) => ({
    id: "chat",
    object: "chat.completion.chunk",
    created: 1,
    model: "scripted",
    choices: [{ index: 0, delta, finish_reason }],
  });
  if (typeof reply === "string") return [chunk({ role: "assistant", content: reply }, null), chunk({}, "stop"), "[DONE]"];
  const tool_calls = reply.map(({ name, input }, index) => ({
    index,
    id: newId("call"),
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  return [chunk({ role: "assistant", tool_calls }, null), chunk({}, "tool_calls"), "[DONE]"];
}

/** @type {Wire} */
export function gemini(reply) {
  const parts = typeof reply === "string" ? [{ text: reply }] : reply.map(({ name, input }) => ({ functionCall: { name, args: input } }));
  const usageMetadata = { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 };
  return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }], usageMetadata }];
}

/** Each wire, by a part of the URL that it answers. */
const WIRES = Object.entries({
  "/v1/messages": anthropicMessages,
  "/v1/responses": openAiResponses,
  "/v1/chat/completions": openAiChat,
  ":streamGenerateContent": gemini,
});

/** @param {string} url */
export function wireAt(url) {
  return WIRES.find(([part]) => url.includes(part))?.[1];
}

/** @param {Event} event */
export function serverSent(event) {
  if (typeof event === "string") return `data: ${event}\n\n`;
  const name = event.type ? `event: ${event.type}\n` : "";
  return `${name}data: ${JSON.stringify(event)}\n\n`;
}
