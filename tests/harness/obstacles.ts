// Puts one setting both to a real agent and to `doctor`, which must agree on whether the hooks run.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync, rmSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { put } from "./agent.ts";
import { CLAUDE } from "./claude.ts";
import type { Host } from "./host.ts";
import { Process } from "./process.ts";

/** In the home folder. The hooks find this before the real bridge, and it only leaves a mark. */
export const MARKER = "bin/agent-bridge";

export interface Trial {
  /** By path from the home folder: new contents, or a change to the old. */
  files?: Record<string, object | string | ((old: string) => string)>;
  env?: Record<string, string>;
  /** What `doctor` must say. Without it, the hooks must run and `doctor` must not warn. */
  says?: RegExp;
}

/** A change to a JSON file that adds these keys. */
export const adding = (keys: object) => (old: string) => JSON.stringify({ ...JSON.parse(old), ...keys });

/** Claude Code, which runs its `SessionStart` hooks and exits. */
export const claudeBriefly = (host: Host) => () =>
  new Process(host.scope, [...host.enter, CLAUDE, "--init-only"], {
    cwd: host.project,
    env: { ...host.env, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
  });

/** `start` runs the agent to its end, in the host's environment. */
export async function tryEach(host: Host, start: () => Process, trials: Trial[]) {
  const [marker, mark] = [join(host.home, MARKER), join(host.home, "hook-ran")];
  put(marker, `#!/bin/sh\n: > ${mark}\n`);
  chmodSync(marker, 0o755);
  const usual = { ...host.env, PATH: join(host.home, "bin") + delimiter + host.env.PATH };

  for (const { files = {}, env = {}, says } of trials) {
    const before = new Map<string, string | undefined>();
    for (const [name, content] of Object.entries(files)) {
      const path = resolve(host.home, name);
      before.set(path, existsSync(path) ? readFileSync(path, "utf8") : undefined);
      put(path, typeof content === "function" ? content(before.get(path)) : content);
    }
    host.env = { ...usual, ...env };
    const story = JSON.stringify({ env, files: [...before.keys()].map((path) => [path, tail(path)]) });
    const [ran, doctor] = await Promise.all([start().exited(), host.run(["doctor"])]);
    assert.equal(existsSync(mark), !says, `whether the hooks ran, with ${story}\n${ran.stderr.slice(-500)}`);
    // The daemon may still be telling of the session before this one.
    const warnings = doctor.stdout.match(/^\w+ +hooks .*cannot run Beckon's hooks.*/gm) ?? [];
    assert.equal(warnings.length, says ? 1 : 0, `${story}\n${doctor.stdout}`);
    if (says) assert.match(warnings[0], says);

    rmSync(mark, { force: true });
    for (const [path, old] of before) {
      if (old === undefined) rmSync(path);
      else put(path, old);
    }
  }
}

const tail = (path: string) => readFileSync(path, "utf8").slice(-120);
