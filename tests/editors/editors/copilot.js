/** @type {import("./index.js").Editor} */
export const copilot = {
  name: "copilot",
  package: { name: "@github/copilot", version: "1.0.102" },

  configure(world) {
    Object.assign(world.env, {
      COPILOT_PROVIDER_BASE_URL: `${world.model.url}/v1`,
      COPILOT_PROVIDER_API_KEY: "dummy",
      COPILOT_MODEL: "scripted",
      COPILOT_OFFLINE: "true",
      COPILOT_AUTO_UPDATE: "false",
    });
    world.write(`${world.home}/.copilot/config.json`, { trustedFolders: [world.repo] });
  },

  headless: (prompt) => ["--allow-all-tools", "-p", prompt],

  mcp: (tool, input) => ({ name: `leasehold-${tool}`, input }),
  shell: (command) => ({ name: "bash", input: { command, description: "Run it." } }),
  edit: (path, old_str, new_str) => [{ name: "edit", input: { path, old_str, new_str } }],
  create: (path) => ({ name: "create", input: { path, file_text: "new\n" } }),
};
