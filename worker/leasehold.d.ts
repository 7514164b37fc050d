// The part of the generated glue that entry.js uses. crates/runtime/build.rs writes the glue itself.
export function fetch(request: Request, env: unknown, context: ExecutionContext): Promise<Response>;
export function onTrap(listener: () => void): void;

export class ProjectObject {
  constructor(state: DurableObjectState, env: unknown);
  fetch(request: Request): Promise<Response>;
  alarm(): Promise<unknown>;
  lineOf(socket: WebSocket): string;
  join(line: string, message: string): boolean | undefined;
  flush(): Promise<unknown> | undefined;
  webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): Promise<unknown>;
  webSocketClose(socket: WebSocket, code: number, reason: string, wasClean: boolean): Promise<unknown>;
  webSocketError(socket: WebSocket, error: unknown): Promise<unknown>;
}

export class TenantObject {
  constructor(state: DurableObjectState, env: unknown);
  fetch(request: Request): Promise<Response>;
}
