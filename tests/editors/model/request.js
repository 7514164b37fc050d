// Reads a request to the model, in any of the APIs.

/**
 * @typedef {{ role?: string, type?: string, tools?: unknown[] }} Message
 * @typedef {object} Body
 * @property {Message[]} [messages]
 * @property {Message[]} [input]
 * @property {Message[]} [contents]
 * @property {unknown[]} [tools]
 * @property {{ format?: object }} [text]
 */

const PROSE_FIELDS = ["text", "content", "output", "error"];

/**
 * The prompt carries the agent's name, which is how the model knows who is asking.
 * @param {string} name
 */
export const promptFor = (name) => `[[${name}]] go`;

/** @param {Body} body */
const messagesOf = (body) => body.messages ?? body.input ?? body.contents ?? [];

/**
 * The agent whose turn this is. An editor's own errands, such as making a title, have none.
 * @param {Body} body
 */
export function askerOf(body) {
  const messages = messagesOf(body);
  const offersTools = [body, ...messages].some((part) => part.tools?.length);
  // Codex offers tools even when it asks for a title, but then it also demands a format.
  if (!offersTools || body.text?.format) return undefined;
  const prompts = messages.filter((message) => message.role === "user" || message.type === "agent_message");
  return [...JSON.stringify(prompts).matchAll(/\[\[(\w+)\]\]/g)].at(-1)?.[1];
}

/**
 * All that the editor has told the model since the model last spoke.
 * @param {Body} body
 */
export function newsOf(body) {
  const messages = messagesOf(body);
  const lastOwn = messages.findLastIndex(({ role, type }) => role === "assistant" || role === "model" || type?.endsWith("_call"));
  return prose(messages.slice(lastOwn + 1), "").join("\n");
}

/** @type {(value: unknown, field: string) => string[]} */
function prose(value, field) {
  if (typeof value === "string") return PROSE_FIELDS.includes(field) ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((each) => prose(each, field));
  return Object.entries(value ?? {}).flatMap(([name, each]) => prose(each, name));
}
