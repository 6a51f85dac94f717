// `setup` with no terminal, the install line, `upgrade`, and the packages that are built on them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { parse } from "yaml";
import { installLine, isBehind } from "../web/src/client/builds.ts";
import { fill, follow, shoot } from "./app/stage.ts";
import { bareMachine, filesIn, lightBridge, script } from "./harness/bare.ts";
import { pairDesk } from "./harness/desk.ts";
import { bash } from "./harness/model.ts";
import { findProgram, Process, REPOSITORY } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after }, { double: true });
const { host, scope } = world;
const device = await world.device();
const bridge = lightBridge(scope);
const asOwner = (...args) => host.run(args, { env: { BECKON_RECOVERY_KEY: host.recoveryKey } });
const invite = async (...args) => JSON.parse((await asOwner("invite", "host", "--json", ...args)).stdout);
const hashOf = (path) => createHash("sha256").update(readFileSync(path)).digest("hex");
const installed = (machine) => join(machine.home, ".local/bin/agent-bridge");
const start = (machine, command, env = {}) =>
  new Process(machine.scope, command, { cwd: machine.project, env: { ...machine.env, ...env } }).exited();
const sh = (machine, line, env = {}) => start(machine, ["/bin/sh", "-c", line], env);

async function succeeds(running) {
  const { code, stdout, stderr } = await running;
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

test("only an agent-bridge program is published, and until one is, there is no install line", async () => {
  assert.equal((await invite()).install_line, null);
  for (const file of [findProgram(["sleep"]), host.write("empty")]) {
    assert.match((await asOwner("publish", file)).stderr, /is not an agent-bridge program/);
  }
  assert.match((await host.run(["upgrade"])).stderr, /no owner has published a build/);
  const { builds } = JSON.parse(await succeeds(asOwner("publish", bridge, "--json")));
  assert.deepEqual(
    [builds[0].sha256, builds[0].version],
    [hashOf(bridge), (await host.ok(["--version"])).trim().split(" ")[1]],
  );

  const { install_line, invite_url } = await invite();
  const { fleet, api } = device.client;
  await until(
    "the app has the same line",
    () => installLine(fleet.roster, api.relay, invite_url) === install_line,
  );
  await assert.rejects(
    (await world.device("--role", "approver")).client.api.call("PUT", `builds/${hashOf(bridge)}/0`, {}),
    /only an owner/,
  );
});

test("a changed byte, a cut download, a lost build or another platform installs nothing, and says why", async (t) => {
  const { install_line: line } = await invite();
  const machine = bareMachine(new Scope(t), { only: ["sh", "curl", "sha256sum"] });
  const bytes = readFileSync(bridge);
  const changed = Buffer.from(bytes);
  changed[changed.length - 1] ^= 1;
  const replies = [
    [(response) => response.end(changed), /does not have the SHA-256 hash/],
    [
      (response) =>
        response
          .writeHead(200, { "content-length": bytes.length })
          .write(bytes.subarray(0, 1000), () => response.destroy()),
      /cut short/,
    ],
    [(response) => response.writeHead(404).end(), /did not give that build/],
  ];
  const before = filesIn(machine.home);
  const refuses = async (text, why) => {
    const { code, stderr } = await sh(machine, text);
    assert.match(stderr, why);
    assert.deepEqual([code, filesIn(machine.home)], [1, before]);
  };
  for (const [reply, why] of replies) {
    const liar = await machine.scope.listen(createServer((_, response) => reply(response)));
    await refuses(line.replace(world.relay.url, liar), why);
  }
  await refuses(
    line.replace(/'\w+-\w+=/, "'Plan9-mips="),
    /there is no binary for \w+-\w+; an owner adds one/,
  );

  assert.match(
    await succeeds(sh(machine, line)),
    /Joined the fleet.*added \d+ hooks.*add \S+\.local\/bin to your PATH/s,
  );
  assert.equal(hashOf(installed(machine)), hashOf(bridge));
});

test("upgrade loses no open request, the app shows who is behind, and a removed owner's build is void", async (t) => {
  const machine = bareMachine(new Scope(t));
  await succeeds(sh(machine, (await invite()).install_line));
  const own = (...args) => start(machine, [installed(machine), ...args]);
  const asking = start(machine, [installed(machine), "ask", "Still open?"]);
  const hook = await (await machine.standIn("Through an upgrade")).block(bash("make it"));
  const [question, request] = [
    await device.request("Still open?"),
    await device.request("Through an upgrade"),
  ];
  const { fleet } = device.client;
  const isLate = () => isBehind(fleet.hosts.get(request.run.host), fleet.roster);
  assert.equal(isLate(), false);
  assert.match(await succeeds(own("upgrade")), /already/);

  const newer = join(machine.scope.directory(), "agent-bridge");
  copyFileSync(bridge, newer);
  appendFileSync(newer, "newer");
  const desk = await pairDesk(world, ["--role", "owner"], { owner: t });
  await desk.ok("publish", newer);
  await until("the host is behind", isLate);
  const phone = await world.phone();
  await follow(phone, "Members");
  await phone.shows(/behind the published build.*needs an upgrade/s);

  assert.match(await succeeds(own("upgrade")), /Installed the fleet's build/);
  assert.equal(hashOf(installed(machine)), hashOf(newer));
  await until(
    "the request can be allowed",
    async () => (await device.allow(request).catch(() => ({}))).type === "done",
  );
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await until(
    "the question can be answered",
    async () => (await device.answer(question, { type: "reply", answers: [["Yes"]] })).type === "done",
  );
  assert.equal((await asking).stdout, "Yes\n");
  // The stand-in's hook is the tests' own build, and may have been the first to start a daemon.
  await succeeds(own("daemon", "restart"));
  await until("the host is no longer behind", () => !isLate());

  await succeeds(asOwner("remove", desk.id));
  await succeeds(own("upgrade"));
  assert.equal(hashOf(installed(machine)), hashOf(bridge));
});

test("the app gives the install line", async (t) => {
  const phone = await world.phone(
    { permissions: ["notifications", "clipboard-read", "clipboard-write"] },
    "--role",
    "owner",
  );
  await follow(phone, "Members");
  await phone.tap("Invite a host");
  await fill(phone, "Label", "Server");
  await phone.tap("Make the link");
  await phone.button("Copy the install line").waitFor();
  await shoot(phone, "install-line");
  await phone.tap("Copy the install line");
  await succeeds(sh(bareMachine(new Scope(t)), await phone.page.evaluate("navigator.clipboard.readText()")));
  await phone.shows("has joined");
});

test("with no terminal, setup does what its flags say, and uninstall leaves the home as it was", async (t) => {
  const machine = bareMachine(new Scope(t));
  script(join(machine.tools, "systemctl"), `echo "$*" >> '${machine.tools}/calls'`);
  script(join(machine.tools, "loginctl"), `echo "$*" >> '${machine.tools}/calls'`);
  writeFileSync(join(machine.home, ".bashrc"), "\ufeffalias ll='ls -l'\r\n# no break at the end");
  const before = filesIn(machine.home);
  const key = join(machine.tools, "key");
  const flags = ["--steer", "--alias", "--service", "--no-publish", "--recovery-key-file", key];
  const link = await world.relay.newInitLink();

  assert.match((await machine.run(["setup"])).stderr, /in no fleet; run `agent-bridge setup LINK`/);
  assert.match(
    (await machine.run(["setup", link.replace(/.{8}$/, "AAAAAAAA"), ...flags])).stderr,
    /not this relay's/,
  );
  const printed = await machine.ok(["setup", link, ...flags]);
  assert.match(printed, /No phone can reach the relay.*Made a fleet.*#beckon-device/s);
  assert.doesNotMatch(printed, /beckon-recovery/);
  assert.equal(statSync(key).mode & 0o777, 0o600);
  const unit = readFileSync(join(machine.home, ".config/systemd/user/agent-bridge.service"), "utf8");
  assert.match(unit, /^ExecStart=".*agent-bridge" daemon --standby$/m);

  const env = { BECKON_RECOVERY_KEY: readFileSync(key, "utf8") };
  const late = await machine.run(["setup", "--wait", "1"], { env });
  assert.match(late.stdout, /Steering is on.*#beckon-device.*Waiting for it to pair/s);
  assert.match(late.stderr, /no test page was confirmed within 1 s/);

  const elsewhere = { env: { BECKON_HOME: machine.scope.directory() } };
  assert.match((await machine.run(["service", "install"], elsewhere)).stderr, /not this host's service/);
  assert.match(await machine.ok(["service", "uninstall"], elsewhere), /No service of this host's/);
  const rc = join(machine.home, ".bashrc");
  const withOwn = `${readFileSync(rc, "utf8")}type claude\nclaude() { echo own; }\nclaude`;
  assert.match(
    await succeeds(
      start(machine, ["bash", "-O", "expand_aliases", "-c", withOwn.slice(withOwn.indexOf("# >>>"))]),
    ),
    /run -- claude "\$@".*\nown\n$/s,
  );
  chmodSync(rc, 0o444);
  const stuck = await machine.run(["uninstall", "--purge"]);
  assert.match(stuck.stderr, /the rest is undone: .*read-only/);
  assert.match(await machine.ok(["steer"]), /Steering is off/);
  chmodSync(rc, 0o644);

  assert.match(await machine.ok(["uninstall"]), /Removed the alias.*keys stay/s);
  assert.match(
    readFileSync(join(machine.tools, "calls"), "utf8"),
    /enable agent-bridge.*enable-linger.*disable --now.*disable-linger/s,
  );
  await machine.ok(["uninstall", "--purge"]);
  assert.deepEqual(filesIn(machine.home), before);
});

test("the GitHub Action's script and the devcontainer feature's each add a sandbox", async (t) => {
  const { install_line } = await invite("--reusable");
  const runner = bareMachine(new Scope(t));
  const action = parse(readFileSync(join(REPOSITORY, "packaging/action/action.yml"), "utf8"));
  const [{ run, env }] = action.runs.steps;
  assert.deepEqual(Object.keys(env), ["INSTALL_LINE", "AGENT"]);
  const variables = {
    INSTALL_LINE: install_line,
    AGENT: action.inputs.agent.default,
    GITHUB_PATH: join(runner.tools, "path"),
  };
  assert.match(
    (await start(runner, ["bash", "-e", "-c", run], { ...variables, INSTALL_LINE: "" })).stderr,
    /install-line is empty/,
  );
  await succeeds(start(runner, ["bash", "-e", "-c", run], variables));
  assert.equal(readFileSync(variables.GITHUB_PATH, "utf8"), `${runner.home}/.local/bin\n`);

  const container = bareMachine(new Scope(t));
  const feature = join(REPOSITORY, "packaging/devcontainer/agent-bridge");
  const { postStartCommand } = JSON.parse(readFileSync(join(feature, "devcontainer-feature.json"), "utf8"));
  const prefix = container.scope.directory();
  await succeeds(
    sh(container, `cd '${feature}' && ./install.sh`, {
      PREFIX: prefix,
      AGENT: "codex",
      _REMOTE_USER_HOME: container.home,
    }),
  );
  container.env.PATH += `:${prefix}/bin`;
  assert.match(await succeeds(sh(container, postStartCommand)), /BECKON_INSTALL_LINE is not set/);
  for (const _ of ["created", "restarted"])
    await succeeds(sh(container, postStartCommand, { BECKON_INSTALL_LINE: install_line }));
  assert.ok(existsSync(join(container.home, ".codex/hooks.json")));
  for (const [machine, program] of [
    [runner, installed(runner)],
    [container, "agent-bridge"],
  ]) {
    assert.match(await succeeds(sh(machine, `${program} status`)), /^Connected to/);
  }
});

test("the npm package installs from its tarball, and its bridge adds hooks that run", async (t) => {
  const machine = bareMachine(new Scope(t));
  const folder = machine.scope.directory();
  const platform = execFileSync("uname", ["-sm"], { encoding: "utf8" }).trim().replace(" ", "-");
  mkdirSync(join(folder, platform));
  copyFileSync(bridge, join(folder, platform, "agent-bridge"));
  script(join(folder, platform, "beckon-relay"), 'echo "relay $1"');
  machine.env.PATH = `${machine.home}/npm/bin:${process.env.PATH}`;
  const tarball = (
    await succeeds(start(machine, [join(REPOSITORY, "scripts/pack-npm"), join(folder, platform)]))
  ).trim();
  await succeeds(
    start(machine, [
      "npm",
      "install",
      "--global",
      "--offline",
      "--prefix",
      `${machine.home}/npm`,
      `./${tarball}`,
    ]),
  );
  assert.equal(await succeeds(sh(machine, "beckon-relay 'a b'")), "relay a b\n");
  await succeeds(
    sh(machine, `agent-bridge setup '${(await invite()).invite_url}' && agent-bridge install claude`),
  );
  assert.match(await succeeds(sh(machine, "agent-bridge doctor")), /No step fails/);
});
