// What a device reads of a run's work, and what it must not.
import assert from "node:assert/strict";
import { appendFileSync, chmodSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { lastLines } from "../web/src/client/reading.ts";
import { joined, linesOf, tokensOf } from "../web/src/model/conversation.ts";
import { bash } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();
const viewer = await world.device("--role", "viewer");

const TOKEN = `ghp_${"a1B2c3D4e5".repeat(4).slice(0, 36)}`;
const KEY = [
  "-----BEGIN RSA PRIVATE KEY-----",
  ...Array(12).fill("Q7uJ".repeat(16)),
  "-----END RSA PRIVATE KEY-----",
];

/** A run in a repository whose first commit has these files, once its host has noted how that stood. */
async function runIn(t, name, files, before = (_host) => {}) {
  const host = await world.addHost(t);
  host.commitFirst(files);
  before(host);
  const agent = await host.standIn(name);
  const run = await device.seesState(name, "working");
  await host.gets(`../beckon/baselines/${run.id}.json`);
  return { host, agent, run };
}

const summary = ({ files }) =>
  files.map((file) => `${file.change} ${file.path} ${file.withheld ?? `+${file.added} -${file.removed}`}`);
const fileIn = ({ files }, path) => files.find((file) => file.path === path);

describe("changes", { concurrency: 2 }, () => {
  test("are the run's own, committed or not, and none that was there before", async (t) => {
    const files = {
      "a.txt": "one\n",
      "mine.txt": "one\n",
      "both.txt": "one\n",
      "gone.txt": "x\n",
      "same.txt": "x\n",
    };
    const { host, run } = await runIn(t, "Own", { ...files, ".gitignore": "*.log\n" }, (host) => {
      for (const file of ["mine.txt", "both.txt", "scratch.txt"]) host.write(file, "one\nmine\n");
    });
    host.write("a.txt", "two\n");
    host.git("commit", "-am", "Second");
    host.write("both.txt", "one\nmine\nagent\n");
    host.write("new/ü b.txt", "new\n");
    host.write("same.txt", "x\n");
    host.write("build.log", "ignored\n");
    rmSync(join(host.project, "gone.txt"));
    await host.killDaemon();
    await host.startDaemon();

    const changes = await until("the host is back", () => device.read(run, { type: "changes" }));
    assert.deepEqual(summary(changes), [
      "modified a.txt +1 -1",
      "modified both.txt +1 -0",
      "deleted gone.txt +0 -1",
      "added new/ü b.txt +1 -0",
    ]);
    assert.match(changes.commits.join(), /^\w+ Second$/);
    assert.deepEqual(await device.diff(run, fileIn(changes, "both.txt")), [" one", " mine", "+agent"]);
    await assert.rejects(device.diff(run, { id: "not-listed" }), /no longer changed/);
  });

  test("name what is large, binary, secret or a link, and mask the secrets in the rest", async (t) => {
    const { host, run } = await runIn(t, "Withheld", {
      "pem.js": `${KEY.join("\n")}\nend\n`,
      "docs/a.txt": "a\n",
    });
    const outside = host.scope.directory();
    writeFileSync(join(outside, "a.txt"), "outside\n");
    rmSync(join(host.project, "docs"), { recursive: true });
    symlinkSync(outside, join(host.project, "docs"));
    symlinkSync(join(outside, "a.txt"), join(host.project, "link"));
    host.write(".env", "MODE=fast\n");
    host.write("big.txt", "line\n".repeat(300_000));
    host.write("logo.png", "\0\x01");
    host.write("pem.js", `${KEY.join("\n")}\nend\nconst token = "${TOKEN}";\n`);

    const changes = await device.read(run, { type: "changes" });
    assert.deepEqual(summary(changes), [
      ...[
        "added .env secret",
        "added big.txt large",
        "added docs link",
        "modified docs/a.txt link",
        "added link link",
      ],
      ...["added logo.png binary", "modified pem.js +1 -0"],
    ]);
    for (const file of changes.files.filter(({ withheld }) => withheld))
      await assert.rejects(device.diff(run, file), /not shown/);
    const { hunks } = await device.read(run, { type: "diff", file: fileIn(changes, "pem.js").id });
    assert.equal(hunks[0].new_line + hunks[0].lines.length - 1, KEY.length + 2);
    assert.doesNotMatch(JSON.stringify(hunks), /Q7uJ|ghp_/);
  });

  test("tell of a move, a new mode, and a secret file that has moved or was pushed in passing", async (t) => {
    const files = { "old.txt": "a\nb\nc\nd\n", "run.sh": "true\n", ".env": "MODE=hush\n" };
    const { host, agent, run } = await runIn(t, "Moved", files);
    host.git("update-ref", "refs/remotes/origin/main", "HEAD");
    host.write(".env.local", "MODE=passing\n");
    host.git("add", "-A");
    host.git("commit", "-m", "Add");
    host.git("rm", ".env.local");
    host.git("commit", "-m", "Remove");
    host.git("mv", "old.txt", "new.txt");
    host.git("mv", ".env", "settings.txt");
    host.write("new.txt", "a\nb\nc\ne\n");
    chmodSync(join(host.project, "run.sh"), 0o755);
    const changes = await device.read(run, { type: "changes" });
    assert.deepEqual(summary(changes), [
      "modified new.txt +1 -1",
      "modified run.sh +0 -0",
      "modified settings.txt secret",
    ]);
    assert.equal(changes.files[0].moved_from, "old.txt");
    await assert.rejects(device.diff(run, changes.files[2]), /not shown/);
    await agent.block(bash("git push"));
    const { id } = await device.request("Moved");
    assert.deepEqual(summary(await device.read(run, { type: "changes", request: id })), [
      "added .env.local secret",
    ]);
  });

  test("are read without running any of the repository's code", async (t) => {
    const { host, agent, run } = await runIn(t, "Hostile", { "a.txt": "one\n" }, (host) => {
      const script = host.write(".git/run.sh", `#!/bin/sh\ntouch ${host.project}/ran\ncat\n`);
      chmodSync(script, 0o755);
      host.write(".git/info/attributes", "* filter=Own.x diff=own\n");
      for (const key of [
        "filter.Own.x.clean",
        "filter.Own.x.process",
        "diff.own.textconv",
        "diff.external",
        "core.fsmonitor",
        "core.pager",
      ])
        host.git("config", key, script);
      host.git("config", "filter.Own.x.required", "true");
      // A file that is as old as the index must be read to be told from it.
      utimesSync(join(host.project, ".git/index"), 1, 1);
    });
    host.write("a.txt", "two\n");
    const changes = await device.read(run, { type: "changes" });
    assert.deepEqual(await device.diff(run, changes.files[0]), ["-one", "+two"]);
    await agent.block(bash("git commit -am x"));
    const { id } = await device.request("Hostile");
    assert.deepEqual(summary(await device.read(run, { type: "changes", request: id })), [
      "modified a.txt +1 -1",
    ]);
    assert.equal(host.has("ran"), false);
  });

  test("outside a repository are the files written since", async (t) => {
    const host = await world.addHost(t);
    host.write("old.txt", "old\n");
    await until(
      "the file is older than any run",
      () => Date.now() - statSync(join(host.project, "old.txt")).ctimeMs > 100,
    );
    await host.standIn("Plain");
    host.write("new.txt", "new\n");
    const changes = await device.read(await device.seesState("Plain", "working"), { type: "changes" });
    assert.deepEqual(summary(changes), ["added new.txt +1 -0"]);
    assert.match(changes.caveat, /no git repository/);
  });

  test("of a request are what it would commit or push", async (t) => {
    const { host, agent, run } = await runIn(t, "Pending", {
      "a.txt": "a\n",
      "b.txt": "b\n",
      "sub/c.txt": "c\n",
    });
    host.git("update-ref", "refs/remotes/origin/main", "HEAD");
    host.write("sub/c.txt", "pushed\n");
    host.git("commit", "-am", "Unpushed");
    host.write("a.txt", "staged\n");
    host.git("add", "a.txt");
    host.write("a.txt", "staged\nlater\n");
    host.write("b.txt", "unstaged\n");
    host.write("sub/new.txt", "new\n");
    const [staged, a, b, added] = [
      "modified a.txt +1 -1",
      "modified a.txt +2 -1",
      "modified b.txt +1 -1",
      "added sub/new.txt +1 -0",
    ];
    const unpushed = "modified sub/c.txt +1 -1";
    for (const [command, expected] of [
      ["git commit -m 'Add b.txt'", [staged]],
      [`git commit -m "$(cat <<'EOF'\nA subject\nEOF\n)"`, [staged]],
      ["git commit -am b.txt", [a, b]],
      ["git commit -m x b.txt", [b]],
      ["cd sub && git add . && git commit -m x", [staged, added]],
      ["git add -A && git commit -qm x && git push", [a, b, unpushed, added]],
      ["git push -u origin main", [unpushed]],
      ["git push origin HEAD:topic", [unpushed]],
      ["git add $FILES; git commit -m x", /only the shell will know/],
      [`git -C ${host.home} commit -m x`, /another repository/],
    ]) {
      const hook = await agent.block(bash(command));
      const request = await device.request("Pending");
      const reading = device.read(run, { type: "changes", request: request.id });
      if (expected instanceof RegExp) await assert.rejects(reading, expected, command);
      else assert.deepEqual(summary(await reading), expected, command);
      await device.deny(request);
      await hook.exited();
      await device.outcome(request);
    }
    assert.equal(host.git("status", "--short"), "MM a.txt\n M b.txt\n?? sub/new.txt");
  });
});

describe("a conversation", { concurrency: 2 }, () => {
  const line = (type, content, more = {}) => `${JSON.stringify({ type, message: { content, ...more } })}\n`;
  const call = (id, input) => line("assistant", [{ type: "tool_use", id, name: "Bash", input }]);
  const result = (id, content) => line("user", [{ type: "tool_result", tool_use_id: id, content }]);

  test("opens at its end, pages back to its start with nothing lost, and tells when nothing is new", async (t) => {
    const agent = await (await world.addHost(t)).standIn("Long");
    const turns = Array.from({ length: 100 }, (_, n) => {
      const usage = { id: `m${n}`, usage: { input_tokens: 5, cache_read_input_tokens: n, output_tokens: 2 } };
      return [
        line("user", `Prompt ${n}`),
        call(`c${n}`, { command: `step ${n}` }),
        result(`c${n}`, "ok"),
        line("assistant", [{ type: "text", text: `Reply ${n}` }], usage),
      ];
    });
    turns[50].push(result("image", "x".repeat(5_000_000)), "not JSON\n");
    writeFileSync(agent.transcript, `${turns.flat().join("")}{"type":"user","mess`);
    const run = await device.seesState("Long", "working");

    let page = await device.read(run, { type: "conversation" });
    assert.ok(page.has_older && linesOf(page.passages).length < 50);
    assert.deepEqual(await device.read(run, { type: "conversation", known: page.stamp }), {
      type: "unchanged",
    });
    appendFileSync(agent.transcript, 'age":{"content":"Last"}}\n');
    page = joined(page, await device.read(run, { type: "conversation", known: page.stamp }));
    while (page.has_older)
      page = joined(await device.read(run, { type: "conversation", before: page.from }), page);

    const expected = turns.flatMap((_, n) => [`Prompt ${n}`, `step ${n} false`, `Reply ${n}`]);
    expected.splice(153, 0, "A step here is too large to show.");
    assert.deepEqual(
      linesOf(page.passages).map(({ said }) => said.text ?? `${said.detail} ${said.failed}`),
      [...expected, "Last"],
    );
    assert.deepEqual(tokensOf(page.passages), { context: 104, input: 5450, output: 200 });
  });

  test("masks secrets, withholds a secret file, and is only for owners and approvers of a host that allows it", async (t) => {
    const host = await world.addHost(t);
    const agent = await host.standIn("Private");
    const lines = [
      line("user", `Use ${TOKEN}`),
      call("a", { command: "gh auth status" }),
      result("a", `Token: ${TOKEN}`),
    ];
    writeFileSync(
      agent.transcript,
      [...lines, call("b", { command: "cat config/.env" }), result("b", "MODE=hush")].join(""),
    );
    const run = await device.seesState("Private", "working");
    const { passages } = await device.read(run, { type: "conversation" });
    const calls = passages.filter(({ said }) => said.type === "call");
    const details = await Promise.all(
      calls.map(({ position, said }) => device.read(run, { type: "call", position, call: said.call })),
    );
    assert.deepEqual(
      details.map(({ result }) => result),
      ["Token: [redacted]", "Not shown, since this call names a secret file."],
    );
    assert.doesNotMatch(JSON.stringify(passages), /ghp_/);
    await assert.rejects(
      device.read(run, { type: "conversation", subagent: "other" }),
      /cannot open its transcript/,
    );

    await viewer.seesState("Private", "working");
    for (const type of ["conversation", "changes", "output"])
      await assert.rejects(viewer.read(run, { type }), /role does not allow/);
    assert.equal((await viewer.client.order(run, { type: "context" })).type, "refused");
    await host.ok(["reading", "off"]);
    await assert.rejects(device.read(run, { type: "conversation" }), /agent-bridge reading on/);
  });

  test("ends, on its card, on the last paragraph", async (t) => {
    const agent = await (await world.addHost(t)).standIn("Wordy");
    await agent.report("Stop", {
      last_assistant_message: `${"I did a step. ".repeat(2000)}\n\nShall I **push**?`,
    });
    const { card } = await device.seesState("Wordy", "idle");
    assert.deepEqual([card.last_paragraph, card.last_message], ["Shall I push?", "…\n\nShall I **push**?"]);
  });
});

describe("output", { concurrency: 2 }, () => {
  test("of a worker is read as it runs, and its card carries its last lines once it has failed", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const script = `seq 100; echo "token=$SECRET"; ${job.command}; echo "disk $((1+1)) is full" >&2; exit 3`;
    host.spawn(["run", "--worker", "--id", "nightly", "--", "sh", "-c", script], { env: { SECRET: TOKEN } });
    const run = await device.sees("nightly", "with output", ({ card }) => card.has_output);
    await until("its tail is read", async () =>
      (await device.read(run, { type: "output" })).text.endsWith("100\ntoken=[redacted]"),
    );
    job.finish();
    const failed = await device.sees("nightly", "with its last lines", ({ card }) => card.last_lines);
    assert.match(await lastLines(device.client, failed), /100\ntoken=\[redacted\]\ndisk 2 is full$/);
    const seen = await viewer.seesState("nightly", "done");
    assert.equal(await lastLines(viewer.client, seen), undefined);
    assert.doesNotMatch(JSON.stringify(seen.card), /disk 2/);
  });

  test("of a background shell is read by the name that its card gives", async (t) => {
    const host = await world.addHost(t);
    const agent = await host.standIn("Serving");
    const file = host.write("out.txt", `\x1b[32mready\x1b[0m ${TOKEN}\n`);
    const tool_response = { backgroundTaskId: "b1", backgroundOutputPath: file };
    await agent.report("PostToolUse", { tool_name: "Bash", tool_input: { command: "serve" }, tool_response });
    const run = await device.sees("Serving", "with a piece", ({ live }) => live?.background[0]);
    assert.equal(
      (await device.read(run, { type: "output", piece: run.live.background[0].output })).text,
      "ready [redacted]",
    );
    await assert.rejects(device.read(run, { type: "output", piece: file }), /no longer listed/);
  });
});
