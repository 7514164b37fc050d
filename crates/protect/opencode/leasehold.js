// Leasehold's plugin for OpenCode. `leasehold init` writes this file, and replaces any change to it.
import { execFile } from "node:child_process";

/** @type {{command: string[], hook: string[], mcp: string[] | null}} */
const SETUP = { command: ["leasehold"], hook: ["hook", "opencode"], mcp: ["mcp"] };
const TIMEOUT_MS = 20_000;
const WATCHED_TOOLS = /^(edit|multiedit|write|patch|apply_patch|bash|leasehold_.*)$/;
const HINT = "This project uses Leasehold, which is not installed, so your edits take no leases.";

/** @typedef {{tool: string, sessionID: string, callID: string, args?: unknown}} Call */
/** @typedef {{permissionDecision?: string, permissionDecisionReason?: string, additionalContext?: string}} Answer */
/** @typedef {{tui: {showToast(toast: {body: {message: string, variant: string}}): Promise<unknown>}}} Client */

/** @param {{directory: string, client: Client}} context */
export const Leasehold = async ({ directory, client }) => {
  const [program = "leasehold", ...words] = SETUP.command;
  /** Warnings from before a tool, by session, which wait for a tool's output. @type {Map<string, string>} */
  const warnings = new Map();
  let hasHinted = false;

  /**
   * Runs the hook. One that is missing or fails has no objection.
   * @param {string} event
   * @param {string} session
   * @param {object} [fields]
   * @returns {Promise<Answer>}
   */
  const ask = (event, session, fields) =>
    new Promise((resolve) => {
      const options = { cwd: directory, timeout: TIMEOUT_MS };
      const child = execFile(program, [...words, ...SETUP.hook], options, (error, stdout) => {
        if (error?.code === "ENOENT" && !hasHinted) {
          hasHinted = true;
          client.tui.showToast({ body: { message: HINT, variant: "warning" } }).catch(() => {});
        }
        try {
          resolve(JSON.parse(stdout).hookSpecificOutput ?? {});
        } catch {
          resolve({});
        }
      });
      child.stdin?.on("error", () => {});
      child.stdin?.end(JSON.stringify({ hook_event_name: event, session_id: session, cwd: directory, ...fields }));
    });

  /** @type {(event: string, call: Call, input: unknown) => Promise<Answer>} */
  const askAbout = async (event, call, input) =>
    WATCHED_TOOLS.test(call.tool)
      ? ask(event, call.sessionID, { tool_name: call.tool, tool_use_id: call.callID, tool_input: input })
      : {};

  return {
    /** @type {(config: {mcp?: Record<string, unknown>}) => Promise<void>} */
    config: async (config) => {
      if (!SETUP.mcp) return;
      config.mcp ??= {};
      config.mcp["leasehold"] ??= { type: "local", command: [...SETUP.command, ...SETUP.mcp] };
    },
    /** @type {(call: {sessionID?: string}, output: {env: Record<string, string>}) => Promise<void>} */
    "shell.env": async (call, output) => {
      if (call.sessionID) output.env["OPENCODE_SESSION_ID"] = call.sessionID;
    },
    /** @type {(message: {sessionID: string}) => Promise<void>} */
    "chat.message": async (message) => {
      await ask("UserPromptSubmit", message.sessionID);
    },
    /** @type {(call: Call, output: {args: unknown}) => Promise<void>} */
    "tool.execute.before": async (call, output) => {
      const answer = await askAbout("PreToolUse", call, output.args);
      if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason);
      if (answer.additionalContext) {
        warnings.set(call.sessionID, `${warnings.get(call.sessionID) ?? ""}\n\n${answer.additionalContext}`);
      }
    },
    /** @type {(call: Call, output?: {output?: unknown}) => Promise<void>} */
    "tool.execute.after": async (call, output) => {
      if (typeof output?.output !== "string") return;
      const { additionalContext } = await askAbout("PostToolUse", call, call.args);
      output.output += (warnings.get(call.sessionID) ?? "") + (additionalContext ? `\n\n${additionalContext}` : "");
      warnings.delete(call.sessionID);
    },
    /** @type {(input: {event: {type: string, properties: {sessionID?: string, info?: {id: string}}}}) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      if (type === "session.idle" && properties.sessionID) await ask("Stop", properties.sessionID);
      if (type === "session.deleted" && properties.info) await ask("SessionEnd", properties.info.id);
    },
  };
};
