/** @type {import("./index.js").Editor} */
export const opencode = {
  name: "opencode",
  package: { name: "opencode-ai", version: "1.19.5" },

  configure(world) {
    for (const feature of ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]) {
      world.env[`OPENCODE_DISABLE_${feature}`] = "1";
    }
    // Before it loads a plugin it tries to install a package, which would take a minute to fail.
    world.env.npm_config_offline = "true";
    const options = { baseURL: `${world.model.url}/v1`, apiKey: "dummy" };
    world.write(`${world.home}/.config/opencode/opencode.json`, {
      model: "scripted/model",
      share: "disabled",
      provider: { scripted: { npm: "@ai-sdk/openai-compatible", options, models: { model: {} } } },
    });
  },

  headless: (prompt, { resume }) => ["run", ...(resume ? ["--continue"] : []), prompt],

  mcp: (tool, input) => ({ name: `leasehold_${tool}`, input }),
  shell: (command) => ({ name: "bash", input: { command, description: "Run it." } }),
  edit: (filePath, oldString, newString) => [{ name: "edit", input: { filePath, oldString, newString } }],
  create: (filePath) => ({ name: "write", input: { filePath, content: "new\n" } }),
};
