import { claude } from "./claude.js";
import { codex } from "./codex.js";
import { copilot } from "./copilot.js";
import { gemini } from "./gemini.js";
import { opencode } from "./opencode.js";

/** @import { Package } from "../install.js" */
/** @import { Call } from "../model/wires.js" */
/** @import { Dialog } from "../terminal.js" */
/** @import { World } from "../world.js" */

/**
 * @typedef {object} Launch
 * @property {string} [cwd]
 * @property {boolean} [resume] Goes on with the last conversation.
 * @property {boolean} [worktree] Has the editor make a worktree, and start there.
 * @property {"offline" | "online"} [sandbox] Runs shell commands in the editor's sandbox, without the network or with it.
 */

/**
 * How to start an editor, and what its model says to use each kind of tool.
 * @typedef {object} Editor
 * @property {string} name As `leasehold init` takes it, and the name of its program.
 * @property {Package} package
 * @property {(world: World) => void} configure Points it at the scripted model, and has it trust the repository.
 * @property {(prompt: string, launch: Launch) => string[]} headless
 * @property {{ flags: (prompt: string) => string[], dialogs: Dialog[] }} [terminal]
 * @property {(tool: string, input: object) => Call} mcp
 * @property {(command: string) => Call} shell
 * @property {(file: string, before: string, after: string) => Call[]} edit
 * @property {(file: string) => Call} create
 * @property {(name: string, prompt: string, options: object) => Call} [subagent]
 */

export const EDITORS = [claude, codex, gemini, copilot, opencode];
