// Running a relay: backups, logs, metrics, and where its pushes may go.
import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { fails, INIT_LINE, relayCommand, succeeds } from "./harness/operator.ts";
import { startPostgres } from "./harness/postgres.ts";
import { Process } from "./harness/process.ts";
import { PushService } from "./harness/push.ts";
import { RELAY } from "./harness/relay.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

/** A backup's rows, in an order that does not depend on the database. */
const rowsOf = (backup) => backup.trim().split("\n").slice(1, -1).sort();

test("a backup moves a fleet from SQLite to PostgreSQL, and nobody pairs or subscribes again", async (t) => {
  const world = await World.start(t);
  const { scope, relay, host, push } = world;
  const device = await world.device();
  await device.subscribe();
  const agent = await host.standIn("Ship it");
  await agent.block(bash("make test"));
  const first = await device.request("Ship it");
  await device.allow(first);
  await device.records(1);

  const file = join(scope.directory(), "relay.backup");
  const saved = await succeeds(relayCommand(scope, ["backup", file, "--data", relay.data]));
  assert.match(saved, /Saved 1 fleet, 1 run and 1 audit record/);
  assert.equal(statSync(file).mode & 0o777, 0o600);
  await relay.stop();

  const database = await startPostgres(scope);
  const env = { BECKON_DATABASE_URL: database.url, BECKON_DATA: relay.data };
  const run = (...args) => relayCommand(scope, args, { env });
  await fails(run("backup", "-"), /no relay has run on PostgreSQL at 127.0.0.1:/);
  assert.equal(await succeeds(database.psql("SELECT count(*) FROM pg_stat_user_tables")), "0\n");
  assert.match(await succeeds(run("restore", file)), /to PostgreSQL at 127.0.0.1:\d+\/postgres\.\n/);
  await fails(run("restore", "--force", "--data", relay.data, file), /would replace PostgreSQL.*--data/);
  assert.match((await run("backup", "-", "--data", relay.data).exited()).stderr, /--data is not used/);
  assert.deepEqual(rowsOf(await succeeds(run("backup", "-"))), rowsOf(readFileSync(file, "utf8")));

  await run("serve", "--listen", relay.address, "--push-origin", push.url, "--page-grace", "0").prints(
    /listening/,
  );
  const hook = await agent.block(bash("make release"));
  const second = await device.request("Ship it", { after: first });
  await device.isPagedFor(second.id);
  await device.allow(second);
  assert.equal((await decisionOf(hook)).behavior, "allow");
  assert.equal((await device.records(2)).length, 2);

  await fails(run("restore", "--force", file), /a relay is using this database/);
  const input = await succeeds(run("backup", "-"));
  const back = await succeeds(relayCommand(scope, ["restore", "-"], { input }));
  assert.match(back, /Restored 1 fleet, 1 run and 2 audit records/);
});

test("after an older backup is restored, a host refills the roster: joins and removals hold", async (t) => {
  const world = await World.start(t);
  const { scope, relay, host } = world;
  const file = join(scope.directory(), "relay.backup");
  const run = (...args) => relayCommand(scope, [...args, "--data", relay.data]);
  const lost = await world.device();
  const agent = await host.standIn("Ship it");
  await succeeds(run("backup", file));

  const newer = await world.device();
  lost.client.stop();
  await host.ok(["remove", lost.id], { env: { BECKON_RECOVERY_KEY: host.recoveryKey } });
  await until("the host has seen the removal", () => {
    const { roster, hosts } = newer.client.fleet;
    return !roster.member(lost.id) && [...hosts.values()][0].head.len === roster.head.len;
  });
  newer.client.stop();
  await fails(run("restore", "--force", file), /another relay is using/);
  await relay.stop();
  await fails(run("restore", file), /already holds 1 fleet.*--force/);
  await succeeds(run("restore", "--force", file));
  const entries = async () => (await succeeds(run("backup", "-"))).match(/"table":"entries"/g).length;
  const { len } = newer.client.fleet.roster.head;
  assert.ok((await entries()) < len);

  await relay.resume();
  await until("the roster is whole", async () => (await entries()) === len);
  newer.client.start();
  lost.client.start();
  const hook = await agent.block(bash("make release"));
  await newer.allow(await newer.request("Ship it"));
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await until("the lost device is turned away", () => lost.client.trouble?.code === "removed");
});

test("a backup that is not whole restores nothing, and no command mistakes a wrong folder for a relay", async (t) => {
  const { scope, relay } = await World.start(t);
  await relay.stop();
  const run = (args, input = "") => relayCommand(scope, [...args, "--data", relay.data], { input });
  const good = await succeeds(run(["backup", "-"]));
  const lines = good.trim().split("\n");
  for (const [input, why] of [
    ["", /is not a backup/],
    ["SQLite format 3\0", /is not a backup/],
    [Buffer.from(`\ufeff${good}`, "utf16le"), /UTF-16/],
    [good.replace(/"version":\d+/, '"version":99'), /a newer relay wrote/],
    [lines.slice(0, -1).join("\n"), /cut short/],
    [lines.toSpliced(3, 1).join("\n"), /damaged/],
    [good.replace('"vapid"', '"vapix"'), /damaged/],
    [good.replace('"secrets"', '"others"'), /damaged/],
    [good + good, /damaged/],
  ]) {
    await fails(run(["restore", "--force", "-"], input), why);
  }
  assert.deepEqual(rowsOf(await succeeds(run(["backup", "-"]))), rowsOf(good));
  await succeeds(run(["restore", "--force", "-"], `\ufeff${good.replaceAll("\n", "\r\n")}\r\n`));

  const file = join(scope.directory(), "notes.txt");
  writeFileSync(file, "mine");
  await fails(run(["backup", file]), /exists.*--force/);
  assert.equal(readFileSync(file, "utf8"), "mine");
  await succeeds(run(["backup", "--force", file]));
  assert.equal(statSync(file).mode & 0o777, 0o600);

  for (const own of ["relay.db", "relay.db-wal", "relay.db-journal"])
    await fails(run(["backup", "--force", join(relay.data, own)]), /is the database itself/);

  const typo = join(scope.directory(), "typo");
  await fails(run(["backup", join(typo, "relay.backup")]), /there is no folder/);
  await succeeds(run(["backup", "here.backup"]));
  for (const command of [["admit"], ["backup", "-"]]) {
    await fails(relayCommand(scope, [...command, "--data", typo]), /no relay's database in/);
  }
  assert.ok(!existsSync(typo));
});

test("a damaged database is named as such by every command, with a fix that works", async (t) => {
  const { scope, relay } = await World.start(t);
  await relay.stop();
  const env = { BECKON_DATA: relay.data };
  const input = await succeeds(relayCommand(scope, ["backup", "-"], { env }));
  const run = (...args) => relayCommand(scope, args, { env, input });
  const [file, advice] = [join(relay.data, "relay.db"), /is damaged; move that folder away.*restore/];
  const [whole, page, refused] = [readFileSync(file), 4096, new Set()];
  for (let at = 0; at < whole.length; at += page) {
    const damaged = Buffer.from(whole).fill(0x55, at, at + page);
    const runOnDamage = (...args) => {
      for (const side of ["-wal", "-shm"]) rmSync(file + side, { force: true });
      writeFileSync(file, damaged);
      return run(...args);
    };
    // These read only some pages.
    for (const command of [["backup", "-"], ["admit"], ["serve", "--listen", "127.0.0.1:0"]]) {
      const process = runOnDamage(...command);
      await until("it ends or serves", () => process.result ?? process.stdout.includes("is listening"));
      if ((await process.end("SIGKILL")).code !== 1) continue;
      assert.match(process.stderr, advice);
      if (at > 0) refused.add(command[0]);
    }
    await fails(runOnDamage("restore", "--force", "-"), advice);
  }
  assert.equal(refused.size, 3);
  renameSync(relay.data, join(scope.directory(), "damaged"));
  assert.match(await succeeds(run("restore", "-")), /Restored 1 fleet/);
});

test("a mistyped database URL is refused, and no part of its password is shown", async (t) => {
  const scope = new Scope(t);
  const cut = ["/", "?", "#"].map((mark) => `postgres://me:4242${mark}hunter2@127.0.0.1:1/x`);
  for (const url of ["me:hunter2@127.0.0.1/x", "postgres:/me:hunter2@127.0.0.1/x", ...cut]) {
    const run = (...args) => relayCommand(scope, [...args, "--data", "here", "--database-url", url]);
    const [serve, restore] = [run("serve", "--listen", "127.0.0.1:0"), run("restore", "--force", "-")];
    await fails(serve, /the database URL is not valid/);
    await fails(restore, /would replace PostgreSQL,/);
    assert.doesNotMatch(serve.output + restore.output, /hunter2|4242/);
  }
});

test("a relay's command whose reader has left still succeeds, and one whose output is lost says so", async (t) => {
  const { scope, relay } = await World.start(t);
  const shell = (script) =>
    new Process(scope, ["bash", "-c", script, RELAY], {
      cwd: scope.directory(),
      env: { BECKON_DATA: relay.data, BECKON_LISTEN: relay.address },
    });
  for (const command of ["admit", "backup saved", "health", "completions bash"]) {
    await succeeds(shell(`exec > >(:); wait $!; "$0" ${command}`));
    await fails(shell(`"$0" ${command} >/dev/full`), /cannot write the output: No space left/);
  }
});

test("a relay starts where every variable is set but blank, as a container's often are", async (t) => {
  const scope = new Scope(t);
  const names = (await succeeds(relayCommand(scope, ["serve", "--help"]))).match(/BECKON_\w+/g);
  assert.ok(names.includes("BECKON_DATA") && names.includes("BECKON_DOMAIN"));
  const env = Object.fromEntries(names.map((name) => [name, ""]));
  await relayCommand(scope, ["serve", "--listen", "127.0.0.1:0"], { env }).prints(/as http:\/\/127.0.0.1/);
});

test("metrics are on their own address only, and the log is JSON", async (t) => {
  const address = `127.0.0.1:${await freePort()}`;
  const world = await World.start(t, {
    relay: { args: ["--metrics-listen", address, "--log-format", "json"] },
  });
  const { scope, relay, host } = world;
  const device = await world.device();
  await device.subscribe();
  await (await host.standIn("Ship it")).block(bash("make release"));
  await device.seesPageAccepted();

  const metrics = await (await fetch(`http://${address}/metrics`)).text();
  const expected = [
    "fleets 1",
    'hosts{state="online"} 1',
    "connections 2",
    "pageable_devices 1",
    "database_up 1",
  ];
  for (const line of [...expected, 'runs{state="blocked"} 1', 'pushes_total{outcome="accepted"} 1']) {
    assert.ok(metrics.includes(`\nbeckon_${line}\n`), `${line} in\n${metrics}`);
  }
  assert.doesNotMatch(await (await fetch(`${relay.url}/metrics`)).text(), /beckon_fleets/);
  assert.equal((await fetch(`http://${address}/v1/info`)).status, 404);
  await succeeds(relayCommand(scope, ["health", "--listen", relay.address]));

  const second = relayCommand(scope, ["serve", "--listen", relay.address], {
    env: { BECKON_LOG_FORMAT: "JSON" },
  });
  assert.match(JSON.parse((await second.exited()).stderr).message, /already in use/);
  const { stderr } = await relay.stop();
  const log = stderr.trim().split("\n").map(JSON.parse);
  assert.ok(log.every(({ timestamp, level, message }) => Date.parse(timestamp) && level && message));
  assert.equal(
    log.find(({ message }) => message === "a fleet was made").fleet,
    device.client.fleet.roster.fleet,
  );
  assert.doesNotMatch(stderr, /beckon-init/);
  await fails(relayCommand(scope, ["health", "--listen", relay.address]), /no relay answers/);
});

test("pushes go through the operator's proxy, and only to services that are admitted", async (t) => {
  const scope = new Scope(t);
  const [push, stranger] = [await PushService.start(scope), await PushService.start(scope)];
  /** Each request to the proxy, which leads to the admitted service and nowhere else. */
  const asked = [];
  const proxy = createServer((request, response) => {
    asked.push([request.url, request.headers["proxy-authorization"]]);
    const { method, headers } = request;
    const onward = forward(push.url + new URL(request.url).pathname, { method, headers });
    request.pipe(onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode))));
  }).on("connect", (request, socket) => {
    asked.push([request.url, request.headers["proxy-authorization"]]);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const proxyUrl = (await scope.listen(proxy)).replace("//", "//relay:made-up@");
  const secure = push.url.replace("http:", "https:");
  const args = ["serve", "--listen", "127.0.0.1:0", "--push-origin", `${push.url},${secure}`];
  // A container often has both spellings of a variable, one of them empty.
  const env = { HTTPS_PROXY: proxyUrl, https_proxy: "", HTTP_PROXY: "", http_proxy: proxyUrl };
  const relay = relayCommand(scope, args, { env });
  const device = await Device.pair(
    scope,
    push,
    await new Host(scope).init((await relay.prints(INIT_LINE))[1]),
  );
  const { api } = device.client;

  const { endpoint, keys } = stranger.subscribe("");
  await assert.rejects(api.call("PUT", "push", { endpoint, ...keys }), /does not send to .*--push-origin/);

  await device.subscribe();
  await api.call("POST", "pages/test");
  assert.match((await device.subscription.next()).text, /Test page/);
  const credentials = `Basic ${btoa("relay:made-up")}`;
  assert.deepEqual(asked, [[device.subscription.endpoint, credentials]]);

  await api.call("PUT", "push", { endpoint: `${secure}/tunnelled`, ...keys });
  await api.call("POST", "pages/test");
  assert.deepEqual(await until("the proxy is asked for a tunnel", () => asked[1]), [
    new URL(secure).host,
    credentials,
  ]);
});

test("a proxy that cannot be understood stops the relay, and its password is not shown", async (t) => {
  const scope = new Scope(t);
  for (const proxy of ["htp://me:hunter2@gate", "http://me:hunter2/x@gate", "me:12#hunter2@gate:3128"]) {
    const relay = relayCommand(scope, ["serve", "--listen", "127.0.0.1:0"], { env: { HTTPS_PROXY: proxy } });
    await fails(relay, /HTTPS_PROXY is not a proxy's address/);
    assert.doesNotMatch(relay.output, /hunter2/);
  }
});
