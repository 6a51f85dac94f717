// A request outlives the daemon, and no hook waits on one that hangs.
import assert from "node:assert/strict";
import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, describe, type TestContext, test } from "node:test";
import { Claude } from "./harness/claude.ts";
import { ALLOW } from "./harness/device.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { bash, say, subagent } from "./harness/model.ts";
import { serve } from "./harness/network.ts";
import { isRunning, Process } from "./harness/process.ts";
import { answerOnceBack, logOf, logs, onceBack, whileFrozen } from "./harness/restart.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const TOKEN = `ghp_${"a1B2".repeat(9)}`;
const ENDINGS: [string, (host: Host) => Promise<unknown>][] = [
  ["`daemon stop`", (host) => host.ok(["daemon", "stop"])],
  ["kill -9", (host) => host.killDaemon()],
];

const world = await World.start({ after });
const device = await world.device();
await device.subscribe();

/** A new host with one run that waits for permission. */
async function blocked(t: TestContext, name: string, command = "make deploy") {
  const host: Host = await world.addHost(t);
  const agent = await host.standIn(name);
  const hook = await agent.block(bash(command));
  return { host, agent, hook, request: await device.request(name) };
}

describe("a request outlives the daemon", { concurrency: 2 }, () => {
  for (const [ending, end] of ENDINGS) {
    test(`after ${ending} it is revealed and allowed, on the same run and with no second page`, async (t) => {
      const { host, agent, hook, request } = await blocked(t, `Masked, ${ending}`, `deploy --token ${TOKEN}`);
      await device.isPagedFor(request.id);
      const revealed = await device.reveal(request);

      await end(host);
      const again = await onceBack(() => device.order(request, { type: "reveal", request: request.id }));
      assert.equal(again.text, revealed.shown);
      await device.allow(revealed);
      assert.deepEqual(await decisionOf(hook), { behavior: "allow" });

      await agent.block(bash("make next"));
      const paged = await device.isPagedFor((await device.request(agent.name, { after: request })).id);
      assert.equal(paged.filter((id: string) => id === request.id).length, 1);
      assert.deepEqual(
        (await host.runs()).map(({ run }) => run),
        [request.run.id],
      );
    });
  }

  test("a headless Claude Code waits on through both, and its command then runs", async (t) => {
    const host: Host = await world.addHost(t);
    const model = await host.model();
    const prompt = model.on("Release it", bash("touch released"));
    const wrap = [BRIDGE, "run", "--worker", "--id", "headless", "--"];
    const job = Claude.print(host.scope, host, model, prompt, { wrap });
    const request = await device.request("headless");

    for (const [, end] of ENDINGS) await end(host);
    await answerOnceBack(device, request, ALLOW);
    assert.equal((await job.exited()).code, 0);
    assert.ok(host.has("released"));
  });

  test("an answer that was taken, and never reached its hook, is given by the next daemon", async (t) => {
    const host: Host = await world.addHost(t);
    const agent = await host.standIn("Answered at the last moment");
    // The hook reaches the daemon through a line that drops the answer, as a crash just before its writing does.
    let dropsAnswers = true;
    const line = createServer((near) => {
      const far = connect(join(host.beckonHome, "daemon.sock")).on("error", () => {});
      near.pipe(far);
      far.on("data", (bytes) => {
        if (!dropsAnswers || !bytes.includes('"answer"')) near.write(bytes);
      });
    });
    host.env.BECKON_HOME = host.scope.directory();
    await serve(host.scope, line, join(host.env.BECKON_HOME, "daemon.sock"));
    const hook = agent.hook("PermissionRequest", {
      tool_name: "Bash",
      tool_input: { command: "make deploy" },
    });
    host.env.BECKON_HOME = host.beckonHome;
    const request = await device.request(agent.name);
    assert.equal((await device.deny(request, `Not with ${TOKEN}`)).type, "done");
    const [kept] = readdirSync(join(host.beckonHome, "answers"));
    assert.doesNotMatch(readFileSync(join(host.beckonHome, "answers", kept), "utf8"), /Not with/);

    await host.killDaemon();
    await host.startDaemon();
    dropsAnswers = false;
    for (const socket of line.sockets) socket.destroy();
    assert.equal((await decisionOf(hook)).message, `Not with ${TOKEN}`);
    assert.equal((await answerOnceBack(device, request, ALLOW)).type, "late");
  });

  test("an idle agent still takes a message after a crash", async (t) => {
    const host: Host = await world.addHost(t);
    await host.ok(["steer", "on"]);
    const steerer = await world.device("--steer");
    const claude = await host.claude();
    await claude.prompt("Rest a while", say("Resting."));
    const { card } = await steerer.sees(
      "Rest a while",
      "idle",
      (run) => run.state === "idle" && run.card.steerable,
    );

    await host.killDaemon();
    await steerer.sees("Rest a while", "by a new daemon", (run) => run.card.nonce !== card.nonce);
    await steerer.steer("Rest a while", { type: "message", text: "Back to work" });
    await claude.model.hears("Back to work");
  });

  test("a request whose hook died with the daemon is left to the terminal", async (t) => {
    const { host, agent, hook } = await blocked(t, "Died together");
    await whileFrozen(host, async (pid) => {
      await hook.end("SIGKILL");
      process.kill(pid, "SIGKILL");
    });
    await host.startDaemon();
    await device.sees(agent.name, "with no buttons", ({ card }) => card.requests[0].terminal_only);
  });
});

describe("a hung daemon", { concurrency: 2 }, () => {
  test("does not keep a subagent's dialog hidden", async (t) => {
    const host: Host = await world.addHost(t);
    const claude = await host.claude();
    const task = claude.model.on("Make the report", bash("touch report.txt"));
    await claude.prompt("Delegate it", subagent("Write report", task), say("I have delegated it."));
    assert.ok((await device.request("Delegate it")).hides_dialog);

    await whileFrozen(host, async () => {
      await claude.choose("Yes");
      await host.gets("report.txt");
    });
  });

  test("takes no answer, on waking, for a hook that has left", async (t) => {
    const { host, hook, request } = await blocked(t, "Frozen");
    const { verdict } = await whileFrozen(host, async () => {
      const verdict = device.allow(request);
      assert.equal(await decisionOf(hook), undefined);
      return { verdict };
    });
    assert.equal((await verdict).type, "refused");
    assert.match(logOf(host), /WARN a hook has stopped waiting.*does not answer/);
  });

  test("does not keep a hook past its own deadline, or `ask` waiting", async (t) => {
    const host: Host = await world.addHost(t);
    const agent = await host.standIn("Brief");
    const ask = host.spawn(["ask", "Still there?"], { detached: true });
    await device.request("Still there?");
    const input = JSON.stringify({
      session_id: agent.session,
      hook_event_name: "PermissionRequest",
      tool_name: "Bash",
      tool_input: { command: "make deploy" },
    });
    const env = {
      CLAUDE_PID: String(agent.process.pid),
      CLAUDE_CODE_SESSION_ATTENDED: "0",
      BECKON_ANSWER_WAIT: "3",
    };
    const hook = host.spawn(["hook", "claude"], { input, env });
    await device.request("Brief");

    await whileFrozen(host, async () => {
      assert.equal(await decisionOf(hook), undefined);
      assert.doesNotMatch(
        logOf(host),
        /does not answer/,
        "it left on time, before it took the daemon for hung",
      );
      assert.match((await ask.exited()).stderr, /the daemon does not answer/);
    });
  });
});

describe("a new daemon", { concurrency: 2 }, () => {
  test("follows `daemon stop` on an idle host after an upgrade, and only then", async (t) => {
    const host = new Host(new Scope(t));
    const [program, next] = ["agent-bridge", "next"].map((name) => join(host.home, name));
    const run = (...args: string[]) =>
      new Process(host.scope, [program, ...args], { env: host.env }).exited();
    copyFileSync(BRIDGE, program);
    const { host: id } = JSON.parse((await run("join", await world.host.invite("host"), "--json")).stdout);
    const view = () => device.client.fleet.hosts.get(id)?.view;
    await until("the host is online", () => view()?.online);
    const before = view().since;

    copyFileSync(BRIDGE, next);
    renameSync(next, program);
    assert.match((await run("daemon", "stop")).stdout, /newly installed one has taken its place/);
    await until("the host is back", () => view().online && view().since > before);
    const { pid } = await host.status();
    assert.equal(statSync(`/proc/${pid}/exe`).ino, statSync(program).ino);

    assert.equal((await run("daemon", "stop")).stdout, "The daemon has stopped.\n");
    await until("it has ended", () => !isRunning(pid));
    assert.equal((await run("daemon", "stop")).stdout, "No daemon was running.\n");
  });

  test("is true in its first status, and remembers when each agent's hook last ran", async (t) => {
    const host: Host = await world.addHost(t);
    assert.deepEqual((await host.status()).hooks, {});
    const agent = await host.standIn("Died in the dark");
    const { hooks } = await host.status();
    assert.ok(hooks.claude > 0);
    await host.ok(["daemon", "stop"]);
    await agent.process.end("SIGKILL");

    const status = await host.status();
    assert.deepEqual([status.runs[0].state, status.relay.connected, status.hooks], ["done", true, hooks]);
  });

  test("agrees with the phone after many restarts and an emptied counter file", async (t) => {
    const { host, agent, request } = await blocked(t, "Counted anew");
    for (let restart = 0; restart < 3; restart++) await host.ok(["daemon", "restart"]);
    await onceBack(() => device.order(request, { type: "reveal", request: request.id }));
    await whileFrozen(host, async (pid) => {
      await agent.process.end("SIGKILL");
      for (const name of ["counter.json", "counter.spare.json"])
        writeFileSync(join(host.beckonHome, name), "");
      process.kill(pid, "SIGKILL");
    });
    await host.startDaemon();
    await device.seesState(agent.name, "done");
  });

  test("is not needed when the socket and the lock are deleted", async (t) => {
    const { host, hook, request } = await blocked(t, "Unplugged");
    const { pid } = await host.status();
    const remove = (name: string) => rmSync(join(host.beckonHome, name));
    remove("daemon.lock");
    await logs(host, /daemon.lock was deleted/);

    remove("daemon.sock");
    await host.standIn("Heard all the same");
    await device.seesState("Heard all the same", "working");
    assert.equal((await host.status()).pid, pid);
    await device.allow(request);
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });

    remove("daemon.sock");
    assert.equal(await host.ok(["daemon", "stop"]), "The daemon has stopped.\n");
  });
});
