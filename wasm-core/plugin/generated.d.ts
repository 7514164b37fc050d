// Stands in for the files that the build adds, so that the sources can be checked without one.

declare module "*/bindings.js" {
  export function initSync(options: { module: WebAssembly.Module | BufferSource }): unknown;
  export function overlaps(left: string, right: string): boolean;
  export class TextEngine {
    static restore(snapshot: string): TextEngine;
    snapshot(): string;
    apply(now: string, command: string): string;
    leases(): string;
    waiters(): string;
    free(): void;
  }
}

declare module "*.wasm" {
  const module: WebAssembly.Module;
  export default module;
}
