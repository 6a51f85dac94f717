// Pairing, answering and reading in the real Firefox and WebKitGTK, and a push through Firefox's own decryption and worker.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { startAutopush } from "./harness/autopush.ts";
import { Firefox, WebKit } from "./harness/browsers.ts";
import { bash, say } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const autopush = await startAutopush(new Scope({ after }));
const world = await World.start({ after }, { relay: { push: autopush } });
const { host } = world;
host.commitFirst({ "cart.js": "const total = price;\n" });
const startFirefox = (scope) =>
  Firefox.start(scope, {
    pushServer: autopush.url.replace("http", "ws"),
    proxyPort: Number(new URL(autopush.url).port),
  });

async function pair(browser) {
  await browser.open(await world.deviceLink("--role", "owner"));
  await browser.shows("Role: Owner");
  await browser.tap("Pair");
  await browser.shows("Members");
}

for (const [name, start] of [
  ["Firefox", startFirefox],
  ["WebKitGTK", WebKit.start],
]) {
  test(`${name} pairs, keeps its keys, answers, and reads a conversation and a diff`, async (t) => {
    const browser = await start(new Scope(t));
    await pair(browser);
    await browser.open("about:blank");
    await browser.open(world.relay.url);
    const agent = await host.standIn(`Tried in ${name}`);
    writeFileSync(
      agent.transcript,
      `${JSON.stringify({ type: "assistant", message: { content: [say("I counted in **cents**.")] } })}\n`,
    );
    const hook = await agent.block(bash("npm test -- --watch=false"));
    await browser.shows(/Run a command.*npm test -- --watch=false/s);
    await browser.shoot("request");
    await browser.tap("Allow");
    assert.equal((await decisionOf(hook)).behavior, "allow");

    host.write("cart.js", `const total = centsIn${name};\n`);
    await agent.report("Stop");
    await browser.tap(agent.name);
    await browser.shows("I counted in cents.");
    await browser.shoot("conversation");
    await browser.tap("Changes");
    await browser.shows(`const total = centsIn${name};`);
    await browser.shoot("changes");
    await browser.open(`${world.relay.url}/#/history`);
    await browser.tap("Bash: npm test");
    await browser.shows("Signed by the host and the device");
  });
}

test("Firefox decrypts a push, and its worker shows the request's own words and confirms it", async (t) => {
  const firefox = await startFirefox(new Scope(t));
  await pair(firefox);
  await firefox.tap("Settings");
  await firefox.shows("This device is paged");
  const agent = await host.standIn("Pushed to Firefox");
  await agent.block(bash("make release"));
  const shown = `navigator.serviceWorker.ready.then((worker) => worker.getNotifications()).then((all) => all.map(({ title, body }) => ({ title, body })))`;
  const { body } = await until(
    "the notification shows",
    async () => (await firefox.evaluate(shown)).find(({ title }) => title === "Pushed to Firefox needs you"),
    { seen: async () => JSON.stringify([autopush.acks, await firefox.evaluate(shown)]) },
  );
  assert.match(body, /make release/);
  await firefox.shows("Received");
});
