// What the relay's operator can find out: no command, path, name or reason, wherever they look. And what
// neither a card nor a host's files hold: a secret.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Device } from "./harness/device.ts";
import { filesHolding, holds } from "./harness/files.ts";
import { bash, say, tool } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const PRIVATE = {
  project: "walrus-payments-project",
  prompt: "Migrate the heron accounts",
  command: "touch pelican-ledger.txt",
  reason: "Not before the otter audit",
  lastMessage: "I left the badger table alone.",
  deviceName: "The marmot's own phone",
};

for (const [database, postgres] of [
  ["SQLite", false],
  ["PostgreSQL", true],
]) {
  test(`nothing private is in the database, the log, the traffic or a push (${database})`, async (t) => {
    const world = await World.start(t, { postgres, double: true, host: { project: PRIVATE.project } });
    const { host, relay, double } = world;
    const link = await world.deviceLink();
    const device = await Device.pair(world.scope, world.push, link, PRIVATE.deviceName);
    await device.subscribe();
    const claude = await host.claude();
    await claude.prompt(PRIVATE.prompt, bash(PRIVATE.command), say(PRIVATE.lastMessage));
    const request = await device.request(PRIVATE.prompt);
    await device.isPagedFor(request.id);
    await device.deny(request, PRIVATE.reason);
    const run = await device.seesState(PRIVATE.prompt, "idle");
    assert.equal(run.card.project, PRIVATE.project);
    await device.records(1);
    await relay.stop();

    const secrets = [link, host.recoveryKey].map((secret) => secret.slice(-40));
    const texts = [...Object.values(PRIVATE), host.home, ...secrets];
    const places = {
      log: relay.log,
      traffic: double.traffic.join("\n"),
      pushes: device.subscription.pushes.map(({ text }) => text).join("\n"),
    };
    for (const [place, text] of Object.entries(places)) {
      assert.deepEqual(
        texts.filter((wanted) => holds(Buffer.from(text), wanted)),
        [],
        place,
      );
    }
    const stored = world.database?.directory ?? relay.data;
    assert.deepEqual([...filesHolding(stored, ...texts), ...filesHolding(relay.data, ...texts)], []);

    // The same search does find what the relay is meant to know.
    assert.ok(holds(Buffer.from(places.traffic), '"state":"blocked"'));
    assert.notDeepEqual(filesHolding(stored, run.host), []);
  });
}

test("a secret in a call or in a command's arguments is on no card and in no file of the host's", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device();
  const secret = "horsebatterystaple";
  const file_path = join(host.project, ".env");
  const calls = [
    bash(`echo -n ${secret} | gcloud secrets create db --data-file=-`),
    bash(`printf 'API_KEY=%s' ${secret} >> .env`),
    tool("Write", { file_path, content: `MAILER=${secret}\n` }),
    tool("Edit", { file_path, old_string: secret, new_string: `new ${secret}` }),
    tool("mcp__browser__browser_type", { element: "Password", ref: "e7", text: secret }),
  ];
  const agent = await host.standIn("Configure");
  for (const call of calls) await agent.block(call);
  const { card } = await device.sees(
    "Configure",
    "asking",
    (run) => run.card.requests.length === calls.length,
  );
  assert.deepEqual(
    card.requests.map(({ masked }) => masked),
    calls.map(() => true),
  );
  await host.ok(["run", "--", "true", "--password", `correct ${secret}`, "mysql", `-pZq7|${secret}`]);
  await device.seesState("true --password [redacted] mysql -p[redacted]", "done");
  const saved = (text) => filesHolding(join(host.beckonHome, "state"), text).length > 0;
  await until("both runs are saved", () => saved("browser_type") && saved("-p[redacted]"));

  assert.doesNotMatch(JSON.stringify(device.runs), new RegExp(secret));
  assert.deepEqual(filesHolding(host.beckonHome, secret), []);
  assert.match(JSON.stringify(await device.reveal(await device.request("Configure"))), new RegExp(secret));
});
