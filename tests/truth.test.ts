// The record and the card say what the real Claude Code did, also where that is not what a device answered.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { MCP_ARGS } from "./harness/claude.ts";
import { bash, plan, say, subagent, tool } from "./harness/model.ts";
import { later, until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

describe("what happened", { concurrency: 2 }, () => {
  test("to requests that the terminal, another hook and a device answer", async (t) => {
    const host = await world.addHost(t);
    const allow = JSON.stringify({
      hookSpecificOutput: { hookEventName: "PermissionRequest", decision: { behavior: "allow" } },
    });
    const hook = `grep -q by-hook || exit 0; until [ -e go ]; do sleep 0.1; done; echo '${allow}'`;
    host.addClaudeSettings({
      hooks: { PermissionRequest: [{ hooks: [{ type: "command", command: hook }] }] },
    });
    const claude = await host.claude({ args: MCP_ARGS });
    const RUN = "Inspect both";
    const inspect = (name) => tool("mcp__ops__inspect", { service: join(host.project, `svc-${name}`) });

    await t.test(
      "a Yes to one of two like calls leaves neither to be denied until it is known which",
      async () => {
        await claude.prompt(RUN, [inspect("a"), inspect("b")], say("Inspected."));
        await device.sees(RUN, "asking twice", ({ card }) => card.requests.length === 2);
        const [, shown] = await claude.watch("a dialog", (screen) => screen.match(/1 of 2.*?svc-(\w)/s));
        await claude.choose("Yes");
        const inDoubt = ({ card }) => card.requests.every(({ terminal_only }) => terminal_only);
        await device.sees(RUN, "with no buttons", inDoubt);
        assert.match((await device.deny(await device.request(RUN))).reason, /allowed at the terminal/);

        host.write(`svc-${shown}`);
        await device.sees(RUN, "asking once", ({ card }) => card.requests.length === 1);
        const other = await device.request(RUN);
        assert.ok(!other.shown.includes(`svc-${shown}`));
        await device.deny(other);
        const { audit } = await device.audit(other, ({ audit }) => audit.sequel);
        assert.deepEqual([audit.outcome.choice.type, audit.sequel.went_ahead], ["deny", false]);
        await device.seesIdleOn(RUN, "Inspected.");
      },
    );

    await t.test("a No with a note is a refusal, though the agent works on", async () => {
      await claude.prompt("Make it", bash("touch noted"), say("Left."));
      const request = await device.request(RUN);
      await claude.showsDialog();
      await claude.pressCalmly("Up");
      await claude.shows(/❯ \d\. No/);
      await claude.press("Tab");
      await claude.type("Not today");
      await claude.pressCalmly("Enter");
      await claude.model.hears("Not today");
      await device.sequel(request);
      assert.deepEqual(await device.outcome(request), { type: "terminal", allowed: false });
      await device.seesIdleOn(RUN, "Left.");
    });

    await t.test("another hook's answer is not the keyboard's", async () => {
      await claude.prompt("Hook it", bash("touch by-hook"), say("Hooked."));
      const request = await device.request(RUN);
      host.write("go");
      await device.sequel(request);
      assert.deepEqual(await device.outcome(request), { type: "elsewhere", allowed: true });
      await device.seesIdleOn(RUN, "Hooked.");
    });

    await t.test(
      "a write shows what it replaces, and Esc during an allowed command is no refusal",
      async () => {
        const [file_path, job] = [host.write("notes.txt", "old\n"), host.longJob()];
        const write = tool("Write", { file_path, content: "new\n" });
        await claude.prompt("Redo it", tool("Read", { file_path }), write, bash(job.command));
        const writing = await device.request(RUN);
        assert.deepEqual(writing.ask.input.overwrites, { bytes: 4, text: "old\n" });
        await device.allow(writing);
        const command = await device.request(RUN, { after: writing });
        await device.allow(command);
        await job.started();
        await claude.press("Escape");
        assert.equal(await device.wentAhead(command), true);
      },
    );
  });

  test("to a plan that is edited at the terminal, and approved in a mode that the model lacks", async (t) => {
    const host = await world.addHost(t);
    const editor = host.write("editor.sh", `#!/bin/sh\necho 'Drop the old table' > "$1"\n`);
    chmodSync(editor, 0o755);
    const env = { EDITOR: editor, VISUAL: editor };
    const claude = await host.claude({ mode: "plan", args: ["--model", "claude-haiku-4-5"], env });
    await claude.prompt("Plan it", ...plan("Keep the old table\n"), say("Built."));
    const old = await device.request("Plan it");
    await claude.showsDialog();
    await claude.pressCalmly("C-g");
    await claude.shows("Drop the old table");
    const auto = { type: "approve", mode: "auto" };
    assert.equal((await device.answer(old, auto)).type, "refused");

    const edited = await device.request("Plan it");
    assert.deepEqual([edited.ask.markdown, edited.ask.extra], ["Drop the old table\n", null]);
    await device.answer(edited, auto);
    assert.deepEqual(await device.sequel(edited), { went_ahead: true, mode: "default" });
    await claude.model.hears("## Approved Plan");
    assert.match(claude.model.heard, /## Approved Plan.*\nDrop the old table/);
  });

  test("after Stop", async (t) => {
    const host = await world.addHost(t);
    await host.ok(["steer", "on"]);
    host.addClaudeSettings({ permissions: { allow: ["Bash"] } });
    const claude = await host.claude();
    const RUN = "Think first";
    /** A reply that the model is busy with until the run has been stopped. */
    function stoppedDuring(reply) {
      const [thinking, stopped] = [later(), later()];
      const stop = async () => {
        await thinking.promise;
        assert.deepEqual(await device.stop(RUN), { type: "done" });
        stopped.resolve(reply);
      };
      return { stop, reply: () => thinking.resolve(undefined) ?? stopped.promise };
    }

    await t.test("none of the commands that the model was thinking of starts", async () => {
      const files = ["one", "two", "three"];
      const { stop, reply } = stoppedDuring(files.map((file) => bash(`touch ${file}`)));
      await claude.prompt(RUN, reply, bash("touch four"));
      await stop();
      await claude.shows("Stopped from Beckon");
      await device.seesState(RUN, "idle");
      await claude.prompt("Carry on", bash("touch five"), say("Carried."));
      await device.seesIdleOn(RUN, "Carried.");
      assert.deepEqual(
        [...files, "four", "five"].filter((file) => host.has(file)),
        ["five"],
      );
    });

    await t.test("nor does a subagent's, while the main agent is idle", async () => {
      const { stop, reply } = stoppedDuring(bash("touch six"));
      await claude.prompt("Delegate", subagent("Look", claude.model.on("Look around", reply)), say("Sent."));
      await device.seesIdleOn(RUN, "Sent.");
      await stop();
      await device.sees(RUN, "with no subagent", ({ live }) => live?.background_count === 0);
      assert.ok(!host.has("six"));
    });

    await t.test("nor one in the turn that a background shell wakes", async () => {
      const job = host.longJob();
      const background = bash(job.command, { run_in_background: true });
      await claude.prompt("Build", background, say("Building."), bash("touch seven"));
      await job.started();
      await device.seesIdleOn(RUN, "Building.");
      assert.deepEqual(await device.stop(RUN), { type: "done" });
      job.finish();
      await device.sees(RUN, "refusing the call", ({ card }) =>
        card.timeline.some(({ text }) => text.includes("Refused after the stop: Bash: touch seven")),
      );
      assert.ok(!host.has("seven"));
    });
  });

  test("to a wrapped command that ignores the first signal, though the daemon is killed", async (t) => {
    const host = await world.addHost(t);
    await host.ok(["steer", "on"]);
    const script = "process.on('SIGINT', () => fs.writeFileSync('spared', '')); fs.writeFileSync('up', '')";
    const command = [process.execPath, "-e", `${script}; setInterval(() => {}, 1000)`];
    const wrapper = host.spawn(["run", "--id", "stubborn", "--", ...command]);
    await host.gets("up");
    await device.sees("stubborn", "stoppable", ({ card }) => card.stoppable);
    await device.stop("stubborn");
    await host.gets("spared");
    await host.killDaemon();
    await host.ok(["daemon", "restart"]);
    await until("the wrapper has exited", () => wrapper.result);
  });

  test("to a wrapped command, which Stop ends with no page, and which takes no message", async (t) => {
    const host = await world.addHost(t);
    await host.ok(["steer", "on"]);
    const job = host.longJob();
    const wrapper = host.spawn(["run", "--worker", "--id", "plain", "--", "sh", "-c", job.command]);
    await job.started();
    const run = await device.sees("plain", "stoppable", ({ card }) => card.stoppable);
    const message = await device.client.order(run, { type: "message", text: "Hello", nonce: run.card.nonce });
    assert.deepEqual([run.card.steerable, message.type], [false, "refused"]);

    await device.sees("plain", "with a new nonce", ({ card }) => card.nonce !== run.card.nonce);
    await device.stop("plain");
    await until("the wrapper has exited", () => wrapper.result);
    const { envelope } = await device.seesState("plain", "done");
    assert.ok(envelope.alerts.every(({ quiet }) => quiet));
  });
});
