// A full disk for one process, by a limit on the size of its files.
import { execFileSync } from "node:child_process";
import { findProgram } from "./process.ts";

/** For `enter`. With this signal ignored, a write past the limit fails as one to a full disk does. */
export const FILLABLE = ["/bin/sh", "-c", `trap '' XFSZ; exec "$@"`, "sh"];

/** Fails every write of a process to any file, and gives the undoing. */
export function fillDisk(pid) {
  const limit = (bytes) => execFileSync(findProgram(["prlimit"]), [`--pid=${pid}`, `--fsize=${bytes}:`]);
  limit(0);
  return () => limit("unlimited");
}
