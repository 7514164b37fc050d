// A Worker may not compile WebAssembly. The import gives a module that is compiled already.
import module from "./engine.wasm";
import { init } from "./engine.js";

init(module);

export * from "./engine.js";
