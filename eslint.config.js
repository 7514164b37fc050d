import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", "build/", "clients/*/dist/", ".wrangler/"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    languageOptions: { globals: globals["shared-node-browser"] },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  // Code elsewhere may run outside Node, so it gets only the globals that every host has.
  { files: ["*.js", "xtask/npm/*.js", "**/tests/**", "**/examples/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["worker/**", "tests/bench/*.js"], languageOptions: { globals: { ...globals.serviceworker, WebSocketPair: "readonly" } } },
  { files: ["worker/dashboard/**", "tests/clients/dashboard/**"], languageOptions: { globals: globals.browser } },
];
