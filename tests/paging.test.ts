// Pages that must arrive though a sandbox, a push service or the relay's database is gone.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Claude } from "./harness/claude.ts";
import { Host } from "./harness/host.ts";
import { bash, say } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

async function start(t, options = {}) {
  const world = await World.start(t, options);
  const device = await world.device();
  await device.subscribe();
  const news = () => device.subscription.pushes.map(({ text }) => JSON.parse(text).notification.data.news);
  return { world, device, news };
}

/** Goes before a command: runs it under `agent-bridge run`, and kills the daemon the moment that returns. */
const TORN_DOWN = [
  "sh",
  "-c",
  `agent-bridge run -- sh -c 'agent-bridge status --json | node -p "JSON.parse(fs.readFileSync(0)).pid.toString()" > daemon.pid
     exec "$@"' - "$@"
   kill -9 "$(cat daemon.pid)"`,
  "-",
];

test("a sandbox that dies in mid-work is paged once and keeps its card, and one that ends well is not", async (t) => {
  const { world, device, news } = await start(t, {
    relay: { args: ["--silent-after=1", "--forget-after=2"] },
  });
  const env = { BECKON_JOIN: await world.host.invite("host", "--reusable", "--label", "CI") };
  const { hosts } = device.client.fleet;

  const clean = new Host(world.scope, { env });
  const model = await clean.model();
  const job = Claude.print(world.scope, clean, model, model.on("Tidy", say("Done.")), { wrap: TORN_DOWN });
  const finished = await until("the job has a card", () => device.runs[0], { seen: () => job.output });
  assert.equal((await job.exited()).code, 0, job.output);
  assert.match(job.stdout, /Done\./);
  const hasLeft = (id) => !hosts.has(id) || hosts.get(id).view.left;
  await until("it leaves the list", () => hasLeft(finished.host));
  assert.deepEqual(news(), []);

  const doomed = new Host(world.scope, { env });
  await doomed.standIn("Migrate");
  const { host } = await device.seesState("Migrate", "working");
  await doomed.killDaemon();
  await device.subscription.next();

  // A later sandbox that has left shows that the first one's time was up too.
  const later = new Host(world.scope, { env });
  await later.ok(["run", "--id", "later", "--", "true"]);
  const last = await device.seesState("later", "done");
  await later.killDaemon();
  await until("the later one leaves the list", () => hasLeft(last.host));
  assert.deepEqual(
    device.runs.filter((run) => run.host !== finished.host).map(({ card, state }) => [card.name, state]),
    [
      ["Migrate", "working"],
      ["later", "done"],
    ],
  );

  device.client.look(true);
  await until("it leaves once someone has looked", () => !hosts.has(host));
  assert.deepEqual(news(), [{ type: "silent", count: 1, hosts: [host] }]);
});

test("a host hears that its only device's pushes are refused, and the page goes out once they are not", async (t) => {
  const { world, device } = await start(t);
  const trouble = async () => (await world.host.status()).relay.audience?.trouble;
  device.subscription.failWith = 403;
  await (await world.host.standIn("Deploy")).block(bash("make deploy"));
  await until("the host knows", async () => (await trouble()) === "refused", {
    seen: () => world.host.ok(["status", "--json"]),
  });

  device.subscription.failWith = undefined;
  await device.client.api.call("POST", "pages/test");
  await device.isPagedFor((await device.request("Deploy")).id);
  await until("the trouble is over", async () => !(await trouble()));
});

test("with PostgreSQL down, a block is paged, and its return repeats no page", async (t) => {
  const { world, device } = await start(t, { postgres: true });
  const [during, after] = [await world.host.standIn("During"), await world.host.standIn("After")];
  await device.seesState("After", "working");
  await world.database.stop();
  const hook = await during.block(bash("make deploy"));
  const first = await device.request("During");
  await device.isPagedFor(first.id);

  await world.database.resume();
  await until("the relay is healthy", async () => (await fetch(`${world.relay.url}/healthz`)).ok);
  await after.block(bash("make clean"));
  const second = await device.request("After");
  assert.deepEqual(await device.isPagedFor(second.id), [first.id, second.id]);
  await device.allow(first);
  assert.equal((await decisionOf(hook)).behavior, "allow");
});
