// Machines that have no bridge yet, and what it takes to give them one.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BRIDGE, Host } from "./host.ts";
import { findProgram } from "./process.ts";

/** A copy without its symbols, which are half of it. */
export function lightBridge(scope) {
  const path = join(scope.directory(), "agent-bridge");
  execFileSync(findProgram(["strip"]), ["-o", path, BRIDGE]);
  return path;
}

export const script = (path, text) => writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 });

/** A host with the usual folder for its keys, and no bridge on its PATH. With `only`, that has just these programs. */
export function bareMachine(scope, { only = undefined } = {}) {
  const host = new Host(scope);
  host.tools = scope.directory();
  for (const name of only ?? []) symlinkSync(findProgram([name]), join(host.tools, name));
  host.beckonHome = join(host.home, ".beckon");
  host.env.BECKON_HOME = undefined;
  host.env.PATH = only ? host.tools : `${host.tools}:/usr/bin:/bin`;
  return host;
}

/** Each file's text and each folder under a folder, by its path there. */
export function filesIn(folder) {
  const content = (path) => {
    const file = statSync(path, { throwIfNoEntry: false });
    return file?.isFile() && file.size < 100_000 ? readFileSync(path, "utf8") : null;
  };
  return Object.fromEntries(
    readdirSync(folder, { recursive: true }).map((name) => [name, content(join(folder, name))]),
  );
}
