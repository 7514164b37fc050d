import { init } from "./engine.js";

const response = await fetch(new URL("./engine.wasm", import.meta.url));
if (!response.ok) throw new Error(`could not load ${response.url}: HTTP ${response.status}`);
// Not compileStreaming, which fails on a server that sends the wrong content type.
init(await WebAssembly.compile(await response.arrayBuffer()));

export * from "./engine.js";
