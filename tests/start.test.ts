// The manual's Start, command by command, from an empty home to a confirmed page and a second host.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { shoot } from "./app/stage.ts";
import { Agent } from "./harness/agent.ts";
import { bareMachine, filesIn, lightBridge, script } from "./harness/bare.ts";
import { CLAUDE, prepare } from "./harness/claude.ts";
import { bash } from "./harness/model.ts";
import { Phone } from "./harness/phone.ts";
import { Process, REPOSITORY } from "./harness/process.ts";
import { PushService } from "./harness/push.ts";
import { RELAY } from "./harness/relay.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { Terminal } from "./harness/terminal.ts";

const manual = readFileSync(join(REPOSITORY, "docs/start.md"), "utf8");
const [start, setup, claude, invite, doctor, ...untried] = [...manual.matchAll(/```sh\n(.*?)```/gs)].map(
  ([, text]) => text,
);

test("Start leads to a confirmed page in three steps, and to a second host in one", async (t) => {
  assert.deepEqual(untried, []);
  const scope = new Scope(t);
  const push = await PushService.start(scope);
  const host = bareMachine(scope);
  const address = `127.0.0.1:${await freePort()}`;

  // What is already compiled stands in for the build, and there is no Tailscale.
  const tools = scope.directory();
  mkdirSync(join(tools, "start"));
  symlinkSync(lightBridge(scope), join(tools, "start/agent-bridge"));
  symlinkSync(RELAY, join(tools, "start/beckon-relay"));
  symlinkSync(CLAUDE, join(tools, "claude"));
  for (const name of ["cargo", "tailscale"]) script(join(tools, name), "exit 0");
  host.env.PATH = [join(host.home, ".cargo/bin"), tools, host.env.PATH].join(":");
  const relay = new Process(
    scope,
    ["/bin/sh", "-c", start.replace(/https:\S+/, `http://${address}`).replace("scripts/", "exec scripts/")],
    {
      cwd: REPOSITORY,
      env: {
        ...host.env,
        CARGO_TARGET_DIR: tools,
        BECKON_LISTEN: address,
        BECKON_PUSH_ORIGIN: push.url,
        BECKON_PAGE_GRACE: "0",
        BECKON_DATA: scope.directory(),
      },
    },
  );
  const [, link] = await relay.prints(/agent-bridge setup '([^']+)'/);

  const model = await host.model();
  const place = { cwd: host.project, env: prepare(host, model, {}) };
  writeFileSync(join(host.home, ".bashrc"), "PS1='ready> '");
  const before = filesIn(host.home);
  const terminal = await new Terminal().open(
    scope,
    ["/bin/sh", "-c", `${setup.replace("LINK", link).trim()}; echo "exit $?"`],
    place,
  );
  const answer = async (question) => {
    await terminal.shows(question);
    await terminal.press("Enter");
  };
  await answer(/No phone can reach the relay.*tailscale funnel.*Go on all the same/s);
  const [key] = await terminal.watch("the recovery key", (screen) => screen.match(/beckon-recovery\.\S+/));
  await answer("Press Enter once you have saved");
  await answer("Turn steering on?");
  await answer(/Add an alias to \S+\.bashrc/);
  const [pairing] = await terminal.watch("the phone's link", (screen) =>
    screen.match(/http\S+#beckon-device\S+/),
  );

  const phone = await Phone.start(scope, push);
  await phone.open(pairing);
  await phone.shows("Role: Owner");
  await shoot(phone, "start-pair");
  await phone.tap("Pair");
  await terminal.shows("Sent a test page.");
  assert.doesNotMatch(await terminal.screen(), /is confirmed/);
  await phone.receivePush();
  await terminal.shows(/The test page is confirmed.*exit 0/s);

  const shell = await new Agent(model).open(scope, ["bash", "-i"], place);
  await shell.shows("ready>");
  await shell.type(claude);
  await shell.shows("❯");
  await shell.prompt("Create a file", bash("touch first-file"));
  await phone.allow("touch first-file");
  await host.gets("first-file");
  const [run] = await host.runs();
  assert.deepEqual([run.steerable, run.steering.caveat], [true, null]);
  await shell.close();

  const sh = (line, { env, project }, more = {}) =>
    new Process(scope, ["/bin/sh", "-c", line], { cwd: project, env: { ...env, ...more } }).exited();
  const [line] = (await sh(invite, host, { BECKON_RECOVERY_KEY: key })).stderr.match(/^sh -c .*$/m);
  const second = bareMachine(scope);
  const added = await sh(line, second);
  assert.equal(added.code, 0, added.stderr);
  await (await second.standIn("Far away")).block(bash("make far"));
  await phone.shows("make far");
  assert.match((await sh(doctor, host)).stdout, /No step fails/);

  const again = await sh(`agent-bridge setup '${link}'`, host);
  assert.match(again.stdout, /This host is in the fleet.*up to date.*Steering is on/s);
  assert.equal(readFileSync(join(host.home, ".bashrc"), "utf8").match(/>>> agent-bridge/g).length, 1);
  assert.equal((await sh("agent-bridge uninstall --purge", host)).code, 0);
  const after = filesIn(host.home);
  assert.equal(after[".bashrc"], before[".bashrc"]);
  assert.deepEqual(
    Object.keys(after).filter(
      (file) => /^\.beckon|settings\.json$/.test(file) && /agent-bridge|membership/.test(file + after[file]),
    ),
    [],
  );
});
