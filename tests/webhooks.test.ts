// Pages to chat services, and for runs that a limit holds or that have ended.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { SUBSCRIBER } from "./harness/claude.ts";
import { usageLimit } from "./harness/model.ts";
import { LoneHost } from "./harness/runs.ts";
import { until } from "./harness/wait.ts";
import { SERVICES, Webhook } from "./harness/webhook.ts";

const MARKUP =
  "Ship? @everyone @all <!channel> <@123> <users/all> ``` [docs](https://a.example) <https://a.example|docs> a&b";

describe("a webhook", { concurrency: 3 }, () => {
  for (const service of Object.keys(SERVICES) as (keyof typeof SERVICES)[]) {
    test(`of ${service} gets its own JSON, in which an agent's words stay text`, async (t) => {
      const host = new LoneHost(t);
      const webhook = await Webhook.start(host.scope, service);
      host.spawn(["watch"], { env: { FLEET_PAGE_URL: webhook.url } });
      host.says("marked", "blocked", MARKUP);
      host.says("long", "blocked", "<😀> ".repeat(2000));
      await webhook.gets("Agent marked is blocked: Ship?");
      await webhook.gets("Agent long is blocked");

      assert.deepEqual(
        webhook.requests.map(({ status, effects, url }) => [status, effects, url.includes("#")]),
        Array(2).fill([200, [], false]),
      );
      assert.ok(webhook.pages.some((page) => page.replaceAll("\u200b", "").includes(MARKUP)));
    });
  }

  test("that refuses plain text is named with the fix", async (t) => {
    const host = new LoneHost(t);
    const webhook = await Webhook.start(host.scope, "googlechat");
    host.spawn(["watch"], { env: { FLEET_PAGE_URL: webhook.url.replace("#googlechat", "") } });
    host.says("job", "blocked", "Ship?");
    await until("status has the fix", async () =>
      /400.*end its address with #slack/.test(await host.ok(["status"])),
    );
  });

  test("hears once of a limit that holds two runs, and of a worker that failed", async (t) => {
    const host = new LoneHost(t);
    const webhook = await Webhook.start(host.scope);
    const env = { FLEET_PAGE_URL: webhook.url };
    await host.install();
    for (const prompt of ["One", "Two"]) {
      const claude = await host.claude({ env: { ...SUBSCRIBER, ...env } });
      await claude.prompt(prompt, usageLimit());
      await host.seesRun(`${prompt} blocked`, (run) => run.name === prompt && run.state === "blocked");
    }
    await host.wrap("job", "exit 3", { flags: ["--worker"], env }).exited();
    await webhook.gets("Agent job has failed");
    assert.equal(webhook.pages.length, 2, webhook.pages.join("\n"));
    assert.match(webhook.pages[0], /is blocked: .*limit/);
  });
});
