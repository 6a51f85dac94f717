// Commands that report nothing are read from their terminal, and Jev, here a mock, can break the tie.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, test } from "node:test";
import { BRIDGE, Host } from "./harness/host.ts";
import { Scope } from "./harness/scope.ts";
import { Terminal } from "./harness/terminal.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const KEY = "made-up-jev-key";

function agentsFile(host, text) {
  mkdirSync(host.beckonHome, { recursive: true, mode: 0o700 });
  writeFileSync(join(host.beckonHome, "agents.json"), text);
}

function open(host, id, ...command) {
  const place = { cwd: host.project, env: host.env };
  return new Terminal().open(host.scope, [BRIDGE, "run", "--id", id, "--", ...command], place);
}

/** Starts a script that then waits for a line, and at that ends. */
const agent = (host, id, script) => open(host, id, "sh", host.write(`${id}.sh`, `${script}\nread line\n`));
const sees = (host, id, state) =>
  host.seesRun(`${id} ${state}`, (run) => run.id === id && run.state === state);

/** It is sure of a question where the text says "sure", and refuses the key where it says "refuse". */
async function mockJev(scope) {
  const asks = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    asks.push({ body, headers: request.headers });
    const confidence = body.state.includes("sure") ? 0.97 : 0.6;
    const status = { type: "choice", choice: "waiting", confidence };
    response.statusCode = body.state.includes("refuse") ? 401 : 200;
    response.end(JSON.stringify({ answers: { status, asks: { type: "noul", noul: confidence } } }));
  });
  return { asks, env: { BECKON_JEV_URL: `${await scope.listen(server)}/v1/systemone` } };
}

describe("a command that reports nothing", { concurrency: 4 }, () => {
  test("is blocked by a pattern, a bell or a notification, as a guess, until it is answered", async (t) => {
    const host = new Host(new Scope(t));
    agentsFile(host, '{"asks.sh": {"blocked": ["\\\\[y/n\\\\]"]}}');
    const terminal = await agent(
      host,
      "asks",
      "printf '\\033[1mOverwrite it?\\033[0m [y/N] '; read a; echo Done",
    );
    await agent(host, "rings", "printf 'Look here\\007'");
    await agent(host, "notifies", "printf '\\033]777;notify;Agent;Approve the edit\\007'");
    const titles = {
      asks: "Overwrite it? [y/N]",
      rings: "It rang the bell. Look here",
      notifies: "Agent: Approve the edit",
    };
    for (const [id, title] of Object.entries(titles)) {
      const { guess, requests } = await sees(host, id, "blocked");
      assert.deepEqual([guess, requests[0].title], [true, title]);
      assert.ok(requests[0].terminal_only);
    }
    await terminal.press("y", "Enter");
    assert.equal((await sees(host, "asks", "idle")).guess, true);
    for (const table of [await host.ok(["status"]), await host.ok(["watch", "--once"])]) {
      assert.match(table, /^asks +idle .* \(a guess\)$/m);
      assert.match(table, /^rings +blocked .* \(a guess\) It rang the bell/m);
    }
  });

  test("is never blocked by a pager, or by a question two screens back", async (t) => {
    const host = new Host(new Scope(t));
    agentsFile(host, '{"*": {"blocked": ["Proceed\\\\?", "END"]}}');
    await open(host, "pager", "less", host.write("notes", "Proceed?\n"));
    await agent(host, "old", `printf 'Proceed?\\007\\n%s\\n' "$(seq 1000 1200)"`);
    for (const id of ["pager", "old"]) {
      const { timeline } = await sees(host, id, "idle");
      assert.deepEqual(
        timeline.map(({ text }) => text),
        ["Started"],
      );
    }
  });

  test("runs on with a broken agents.json, which status names with its line", async (t) => {
    const host = new Host(new Scope(t));
    agentsFile(host, '{\n  "*": {"blocked": ["(y/n"]}\n}');
    await agent(host, "rings", "printf '\\007'");
    await sees(host, "rings", "blocked");
    assert.match((await host.status()).warnings.join(), /agents\.json is not used.*line 2/);
  });

  test("is sent to Jev only with the switch and a key, redacted, and a device can turn that off", async (t) => {
    const jev = await mockJev(new Scope(t));
    const world = await World.start(t, { host: { env: jev.env } });
    const { host } = world;
    const device = await world.device();
    const token = `ghp_${"a1B2".repeat(9)}`;
    await agent(host, "quiet", `seq 100; echo ${token}; echo read /srv/.env; echo Are you sure`);
    await agent(host, "unclear", "echo All done, I think");
    await open(host, "shell", "env", "PS1=sure> ", "bash", "--norc");
    assert.doesNotMatch(await host.ok(["jev", "key"], { input: `${KEY}\n` }), new RegExp(KEY));
    for (const id of ["quiet", "unclear", "shell"]) await sees(host, id, "idle");
    assert.equal(jev.asks.length, 0);

    await host.ok(["jev", "on"]);
    const request = await device.request("quiet");
    assert.deepEqual([request.run.card.guess, request.run.card.switches], [true, ["jev"]]);
    await until("both are asked about", () => jev.asks.length === 2);
    const { body, headers } = jev.asks.find(({ body }) => body.state.includes("sure"));
    assert.equal(headers.authorization, `Bearer ${KEY}`);
    assert.equal(Object.keys(body.questions).length, 2);
    assert.deepEqual(body.state.split("\n").slice(26), [
      "100",
      "[redacted]",
      "read [redacted]",
      "Are you sure",
    ]);
    assert.doesNotMatch(JSON.stringify(body), new RegExp(host.project));

    await device.order(request, { type: "turn_off", nonce: request.run.card.nonce, switch: "jev" });
    assert.match(await host.ok(["jev"]), /is off/);
    await agent(host, "later", "echo Are you sure of this too");
    await sees(host, "later", "idle");
    const states = Object.fromEntries((await host.runs()).map(({ id, state }) => [id, state]));
    assert.deepEqual(states, { quiet: "blocked", unclear: "idle", shell: "idle", later: "idle" });
    assert.equal(jev.asks.length, 2);
  });

  test("stays idle when Jev refuses the key, and no other is asked about after that", async (t) => {
    const scope = new Scope(t);
    const jev = await mockJev(scope);
    const host = new Host(scope, { env: { ...jev.env, TYPESAFE_API_KEY: KEY } });
    await host.ok(["jev", "on"]);
    await agent(host, "first", "echo refuse, for sure");
    await until("it is asked about", () => jev.asks.length === 1);
    await agent(host, "second", "echo Are you sure");
    await sees(host, "second", "idle");
    assert.deepEqual(
      (await host.runs()).map(({ state }) => state),
      ["idle", "idle"],
    );
    assert.equal(jev.asks.length, 1);
  });
});
