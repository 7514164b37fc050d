import { readFileSync } from "node:fs";
import { init } from "./engine.js";

init(readFileSync(new URL("./engine.wasm", import.meta.url)));

export * from "./engine.js";
