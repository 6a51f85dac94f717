// What the audit record keeps of an answer, and what the app makes of it.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fetchRecords } from "../web/src/client/audit.ts";
import { headerOf } from "../web/src/client/signed.ts";
import { bash } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

async function blocked(name) {
  const hook = await (await world.host.standIn(name)).block(bash("make deploy"));
  return { hook, request: await device.request(name) };
}

const recordOf = ({ id }) =>
  until("its record is stored", async () =>
    (await fetchRecords(device.client, null)).records.find(({ request }) => request === id),
  );

test("a refusal is kept with the device's own signature", async () => {
  const { request } = await blocked("Refused");
  await device.deny(request, "Not today");
  assert.equal((await recordOf(request)).proof, "both");
});

test("a secret typed into an answer reaches the agent, and is not kept", async () => {
  const { hook, request } = await blocked("Told a secret");
  await device.deny(request, "Use DB_PASSWORD=correct-horse-9");
  assert.equal((await decisionOf(hook)).message, "Use DB_PASSWORD=correct-horse-9");
  const { audit, proof } = await recordOf(request);
  assert.deepEqual(
    [audit.outcome.choice.reason, audit.answer, proof],
    ["Use DB_PASSWORD=[redacted]", null, "host"],
  );
});

test("a stop bears out the refusal that it brought", async () => {
  await world.host.ok(["steer", "on"]);
  const { request } = await blocked("Stopped");
  await device.steer("Stopped", { type: "stop" });
  assert.equal((await recordOf(request)).proof, "both");
});

test("records that the relay had no room for are sent again, past those of a membership that is over", async (t) => {
  const own = await World.start(t, { double: true });
  const { host, double } = own;
  const owner = await own.device();
  const refuse = async (name) => {
    await (await host.standIn(name)).block(bash("make deploy"));
    await owner.deny(await owner.request(name));
  };
  const outbox = () => readdirSync(join(host.beckonHome, "outbox"));
  const noRoom = JSON.stringify({ type: "refused", problem: { code: "limit", message: "Later" } });
  double.tamper = ({ link, toRelay, text }) =>
    toRelay && JSON.parse(text).type === "record" ? void link.toClient(noRoom) : text;

  await refuse("Before joining anew");
  await host.ok(["join", await host.invite("host"), "--replace"]);
  await refuse("After joining anew");
  await until("its record is refused", () =>
    double
      .sent("record")
      .some(({ record }) => headerOf(record).kid !== headerOf(double.sent("record")[0].record).kid),
  );
  double.beHonest();
  assert.equal((await owner.records(1))[0].name, "After joining anew");
  await until("no record is left waiting", () => outbox().length === 0);
});
