// A host with no Unix sockets, under a real seccomp filter, or with no home to write in.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { findProgram, isRunning } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const file = new Scope({ after });
const FILTER = join(file.directory(), "no-unix-sockets");
let world: World;
let device: Awaited<ReturnType<World["device"]>>;
before(async () => {
  const source = fileURLToPath(new URL("harness/no-unix-sockets.c", import.meta.url));
  execFileSync(findProgram(["cc"]), ["-o", FILTER, source]);
  world = await World.start({ after: (close) => file.defer(close) });
  device = await world.device();
});

const portFile = (host) => join(host.beckonHome, "daemon.port");
const door = (host) => JSON.parse(readFileSync(portFile(host), "utf8"));

async function isApproved(agent) {
  const hook = await agent.block(bash("make deploy"));
  await device.allow(await device.request(agent.name));
  assert.equal((await decisionOf(hook)).behavior, "allow");
}

test("with Unix sockets forbidden, a prompt is approved all the same", async (t) => {
  const host = await world.addHost(t, { enter: [FILTER] });
  await isApproved(await host.standIn("Confined"));
  assert.ok(!existsSync(join(host.beckonHome, "daemon.sock")));
  assert.equal(statSync(portFile(host)).mode & 0o777, 0o600);
  await host.ok(["daemon", "stop"]);
  assert.ok(!existsSync(portFile(host)));
});

test("a daemon that is not confined opens a port only for a hook that is", async (t) => {
  const host = await world.addHost(t);
  const { pid } = await host.status();
  assert.ok(!existsSync(portFile(host)));
  host.enter = [FILTER];
  await isApproved(await host.standIn("Knocking"));
  assert.equal((await host.status()).pid, pid);
});

test("a connection without the password learns nothing and stops nothing", async (t) => {
  const host = await world.addHost(t, { enter: [FILTER] });
  const { pid } = await host.status();
  const { port, daemon } = door(host);
  for (const opening of [Buffer.alloc(0), Buffer.alloc(32), Buffer.from(daemon)]) {
    const heard = [];
    const socket = connect(port, "127.0.0.1").on("data", (data) => heard.push(data));
    socket.on("error", () => {}).end(Buffer.concat([opening, Buffer.from('"status"\n"stop"\n'.repeat(4))]));
    await until("the daemon hangs up", () => socket.closed);
    assert.deepEqual(heard, []);
  }
  assert.equal((await host.status()).pid, pid);
});

test("whatever listens on a dead daemon's port is told nothing and allows nothing", async (t) => {
  const host = await world.addHost(t, { enter: [FILTER] });
  const agent = await host.standIn("Squatted");
  const [{ port }, { pid }] = [door(host), await host.status()];
  process.kill(pid, "SIGKILL");
  await until("the daemon is dead", () => !isRunning(pid));
  const heard = [];
  const allow = `"taken"\n${JSON.stringify({ answer: { type: "allow", rule: null } })}\n`;
  const squatter = createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", (data) => {
        heard.push(data.length);
        socket.write(Buffer.concat([data, Buffer.from(allow)]));
      }),
  );
  await once(squatter.listen(port, "127.0.0.1"), "listening");
  t.after(() => squatter.close());

  const hook = agent.hook("PermissionRequest", { tool_name: "Bash", tool_input: { command: "make deploy" } });
  const { requests } = await host.seesRun("that is blocked", (run) => run.state === "blocked");
  await device.sees(/./, "with that request", (run) => run.card.requests[0]?.id === requests[0].id);
  assert.equal(hook.result, undefined);
  assert.deepEqual(new Set(heard), new Set([32]));
});

test("with no home to write in, the bridge says where its files go, and works from there", async (t) => {
  const scope = new Scope(t);
  let standIn = "";
  scope.defer(() => standIn && rmSync(standIn, { recursive: true, force: true }));
  // Nothing can be made under a file, even by root.
  const HOME = join(scope.directory(), "file");
  writeFileSync(HOME, "");
  const host = new Host(scope, { env: { HOME, BECKON_HOME: undefined } });
  const { stderr } = await host.run(["join", await world.host.invite("host")]);
  standIn = stderr.match(/read-only, so this host's keys go in (\/\S+\/beckon-\S+),/)[1];
  assert.equal(statSync(standIn).mode & 0o777, 0o700);
  await isApproved(await host.standIn("Homeless"));
});
