// `agent-bridge run` around the real Claude Code, with nothing installed, and as a sandbox's whole set-up.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { CLAUDE, Claude } from "./harness/claude.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();
const wrapper = (id, ...flags) => [BRIDGE, "run", "--id", id, ...flags, "--"];

/** In the fleet, with no hooks installed and the bridge not on PATH. */
async function bareHost(t) {
  const host = new Host(new Scope(t), { env: { PATH: process.env.PATH } });
  await host.join(await world.host.invite("host"));
  return host;
}

async function print(host, command, options) {
  const model = await host.model();
  return Claude.print(host.scope, host, model, model.on(`Run ${command}`, bash(command)), options);
}

describe("under the wrapper", { concurrency: 2 }, () => {
  test("Claude Code is one run, which a device answers and which ends with its exit code", async (t) => {
    const host = await bareHost(t);
    const claude = await host.claude({ wrap: wrapper("named-by-hand") });
    await claude.prompt("Make a file", bash("touch made"));
    const request = await device.request("named-by-hand");
    assert.deepEqual([request.run.card.agent, request.run.card.guess], ["Claude Code", false]);
    assert.doesNotMatch(JSON.stringify(request.run.envelope), /named-by-hand/);
    await device.allow(request);
    await host.gets("made");
    await device.seesState("named-by-hand", "idle");

    await host.killDaemon();
    await claude.prompt("Make another", bash("touch another"));
    await claude.choose("Yes");
    await host.gets("another");
    await host.seesRun("idle", (run) => run.state === "idle");
    await claude.quit();
    assert.deepEqual((await device.seesState("named-by-hand", "done")).card.exit, { type: "code", code: 0 });
    assert.equal((await host.runs()).length, 1);
  });

  test("a headless Claude Code waits for a device, and keeps the user's own --settings", async (t) => {
    const host = await bareHost(t);
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "touch own-hook" }] }] };
    const settings = host.write("own.json", JSON.stringify({ env: { NAME: "from-settings" }, hooks }));
    const claude = await print(host, "touch $NAME", {
      wrap: wrapper("headless", "--worker"),
      args: ["--settings", settings],
    });
    await device.allow(await device.request("headless"));
    assert.equal((await claude.exited()).code, 0);
    assert.ok(host.has("from-settings") && host.has("own-hook"));
  });

  test("its wait ends in a refusal when the time is up, and at once with no fleet", async (t) => {
    const hosts = [await bareHost(t), new Host(new Scope(t))];
    for (const [host, seconds] of [
      [hosts[0], "1"],
      [hosts[1], "600"],
    ]) {
      const claude = await print(host, "touch never", {
        wrap: wrapper("unanswered", "--answer-wait", seconds),
      });
      assert.equal((await claude.exited()).code, 0);
      assert.ok(!host.has("never"));
    }
  });

  test("Claude Code's subcommands and --version work as they do alone", async (t) => {
    const host = new Host(new Scope(t), { env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" } });
    assert.match(await host.ok(["run", "--", CLAUDE, "--version"]), /^\d+\.\d+.*Claude Code/);
    assert.match(await host.ok(["run", "--", CLAUDE, "mcp", "list"]), /No MCP servers/);
    assert.match(await host.ok(["run", "--", CLAUDE, "logs", "--help"]), /^Usage: claude logs/);
  });

  test("a script's first agent takes its run, its second is a child, and only the script ends it", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    host.write("twice.sh", `"$@"; "$@"; ${job.command}; exit 4`);
    const script = await print(host, "echo hello", { wrap: [...wrapper("script"), "sh", "twice.sh"] });
    await job.started();
    await host.seesRun("a child that is done", (run) => run.parent === "script" && run.state === "done");
    await host.seesRun("still working", (run) => run.id === "script" && run.state === "working");
    job.finish();
    await script.exited();
    assert.deepEqual((await device.seesState("script", "done")).card.exit, { type: "code", code: 4 });
    assert.equal((await host.runs()).length, 2);
  });

  test("BECKON_JOIN joins unseen by the command, and the end is reported before the sandbox dies", async (t) => {
    const host = new Host(new Scope(t));
    const env = { BECKON_JOIN: await world.host.invite("host") };
    const script = 'echo "[$BECKON_JOIN] $BECKON_ANSWER_WAIT"';
    assert.equal(await host.ok(["run", "--id", "brief", "--", "sh", "-c", script], { env }), "[] 600\n");
    await host.killDaemon();
    await device.isLive();
    await until("the device has its end", () =>
      device.runs.some(({ card }) => card.name === "brief" && card.exit?.code === 0),
    );
  });

  test("the command finds neither the link nor the recovery key, even among its parents", async (t) => {
    const host = new Host(new Scope(t));
    const env = { BECKON_JOIN: await world.host.invite("host"), BECKON_RECOVERY_KEY: "made-up-key" };
    const script = 'env; ps eww -p $PPID -p $(ps -o ppid= -p $PPID | tr -d " ")';
    const seen = await host.ok(["run", "--", "sh", "-c", script], { env });
    assert.match(seen, /agent-bridge run .* BECKON_JOIN=/, "ps shows the wrapper's variables");
    assert.ok(!seen.includes(env.BECKON_JOIN.split("#")[1]) && !seen.includes("made-up-key"), seen);
  });

  test("a link that does not work costs one line, and the command still runs", async (t) => {
    const host = new Host(new Scope(t));
    const { code, stdout, stderr } = await host.run(["run", "--", "echo", "ran"], {
      env: { BECKON_JOIN: "nonsense" },
    });
    assert.deepEqual([code, stdout], [0, "ran\n"]);
    assert.match(stderr, /^agent-bridge: BECKON_JOIN has not worked.*\n$/);
  });
});
