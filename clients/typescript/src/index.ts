export { Client, type ClientOptions, type LeaseOptions } from "./client.js";
export type { Lease } from "./lease.js";
export { Conflict, LeaseLost, LeaseholdError, Unavailable, type Holder, type Result } from "./results.js";
