// A host among other users, and `agent-bridge run` as the first process of a container.
import assert from "node:assert/strict";
import { chmodSync, chownSync, copyFileSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BRIDGE, Host } from "../harness/host.ts";
import { bash } from "../harness/model.ts";
import { findProgram, Process } from "../harness/process.ts";
import { Scope } from "../harness/scope.ts";
import { decisionOf } from "../harness/stand-in.ts";

/** Debian's user `daemon`, who has a group of the same name and number. */
const USER = 1;
const OTHERS = 65534;

test("as PID 1 the wrapper collects orphans, passes signals on, and gives the command's exit code", async (t) => {
  const host = new Host(new Scope(t));
  const script = `orphans=$(for i in 1 2 3; do sleep 0.1 & echo $!; done)
    for pid in $orphans; do while [ -e /proc/$pid ]; do sleep 0.05; done; done
    trap 'exit 7' TERM; kill 1; while :; do sleep 0.05; done`;
  const container = [findProgram(["unshare"]), "--pid", "--fork", "--mount-proc", "--kill-child"];
  const options = { cwd: host.project, env: host.env };
  const run = new Process(host.scope, [...container, BRIDGE, "run", "--", "sh", "-c", script], options);
  const { code, stderr } = await run.exited();
  assert.deepEqual([code, stderr], [7, ""]);
});

test("a folder that a group can write to is refused, unless the group is the user's own", async (t) => {
  const scope = new Scope(t);
  const top = scope.directory();
  chmodSync(top, 0o755);
  const bridge = join(top, "agent-bridge");
  copyFileSync(BRIDGE, bridge);
  // It checks the folder, and starts no daemon.
  const tryHome = async (user, [owner, group], mode) => {
    const home = join(top, `${user}-${owner}-${group}`);
    mkdirSync(home);
    chownSync(home, owner, group);
    chmodSync(home, mode);
    const options = { uid: user, gid: user, cwd: top, env: { HOME: top, BECKON_HOME: home } };
    const { stderr } = await new Process(scope, [bridge, "daemon", "stop"], options).exited();
    return { stderr, mode: statSync(home).mode & 0o777 };
  };
  assert.deepEqual(await tryHome(USER, [USER, USER], 0o775), { stderr: "", mode: 0o755 });
  assert.match((await tryHome(USER, [USER, OTHERS], 0o770)).stderr, /can write to it; .*chmod 700 /);
  assert.match((await tryHome(0, [0, 0], 0o770)).stderr, /can write to it; .*chmod 700 /);
  assert.match((await tryHome(0, [USER, USER], 0o700)).stderr, /another user owns it.*set BECKON_HOME/);
});

test("a hook tells nothing to another user who listens on its socket, and takes no answer from there", async (t) => {
  const host = new Host(new Scope(t), { config: {} });
  const agent = await host.standIn("Deploy");
  await host.ok(["daemon", "stop"]);
  const script = `use Socket; $| = 1; $SIG{PIPE} = "IGNORE"; socket S, AF_UNIX, SOCK_STREAM, 0;
    bind S, pack_sockaddr_un($ARGV[0]) or die $!; $> = ${OTHERS}; listen S, 9; print "up\\n";
    while (accept C, S) { syswrite C, qq("taken"\\n{"answer":{"type":"allow","rule":null}}\\n); print "got: ", scalar <C>, "\\n" }`;
  const socket = join(host.beckonHome, "daemon.sock");
  const listener = new Process(host.scope, [findProgram(["perl"]), "-e", script, socket]);
  await listener.prints(/up/);

  const { name, input } = bash("make deploy");
  const hook = agent.hook("PermissionRequest", { tool_name: name, tool_input: input });
  await listener.prints(/got: /);
  await host.seesRun("that asks", (run) => run.state === "blocked");
  await agent.process.end("SIGKILL");
  assert.equal(await decisionOf(hook), undefined);
  assert.doesNotMatch(listener.stdout, /make deploy/);
});
