// docker-compose.yml and the Dockerfile, with no Docker engine: Compose reads the file, and its commands,
// health checks and environment run natively. Only paths, ports and the ACME server are exchanged.
import assert from "node:assert/strict";
import { chmodSync, chownSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { Host } from "./harness/host.ts";
import { DOMAIN, Proxies } from "./harness/network.ts";
import { fails, fetchTls, INIT_LINE, startPebble, succeeds } from "./harness/operator.ts";
import { BIN_DIR, findProgram, Process, REPOSITORY } from "./harness/process.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";

/** What the postgres image's entrypoint is documented to do with these variables. */
const POSTGRES_ENTRYPOINT = `#!/bin/sh -e
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb -U "$POSTGRES_USER" --pwfile="$POSTGRES_PASSWORD_FILE" -A scram-sha-256 -E UTF8 --no-sync
  echo "CREATE DATABASE $POSTGRES_DB" | postgres --single -F postgres
fi
exec "$@" -h 127.0.0.1 -k "" -F
`;

const DOCKERFILE = readFileSync(join(REPOSITORY, "Dockerfile"), "utf8");
const instruction = (name) => DOCKERFILE.match(new RegExp(`^${name} (.*)$`, "m"))[1];

function composeConfig(scope, variables) {
  const [home, file] = [scope.directory(), join(REPOSITORY, "docker-compose.yml")];
  // Not the checkout's own .env.
  writeFileSync(join(home, "empty.env"), "");
  const command = [
    findProgram(["docker-compose"]),
    "--env-file",
    join(home, "empty.env"),
    "-f",
    file,
    "config",
  ];
  return new Process(scope, command, {
    cwd: home,
    env: { HOME: home, PATH: process.env.PATH, ...variables },
  });
}

const servicesOf = async (scope) =>
  parse(await succeeds(composeConfig(scope, { BECKON_DOMAIN: DOMAIN }))).services;

test("Compose needs the domain and nothing else, and publishes only the unprivileged relay", async (t) => {
  const scope = new Scope(t);
  const { code, stderr } = await composeConfig(scope, {}).exited();
  assert.notEqual(code, 0);
  assert.match(stderr, /set it to the name that points at this machine/);

  const { relay, database } = await servicesOf(scope);
  const listensOn = Number(instruction("ENV").match(/BECKON_LISTEN=0\.0\.0\.0:(\d+)/)[1]);
  assert.deepEqual(
    relay.ports.map(({ published, target }) => [Number(published), target]),
    [[443, listensOn]],
  );
  assert.equal(database.ports, undefined);
  assert.equal(relay.depends_on.database.condition, "service_healthy");
  assert.match(instruction("USER"), /^[1-9]\d*:[1-9]\d*$/);
});

test("its commands give a relay on HTTPS and PostgreSQL, with a password made once", async (t) => {
  const scope = new Scope(t);
  const { relay, database } = await servicesOf(scope);
  const [port, metrics, databasePort] = [await freePort(), await freePort(), await freePort()];
  const [secrets, data, bin] = [scope.directory(), scope.directory(), scope.directory()];
  const natively = (text) =>
    text
      .replaceAll("$$", "$")
      .replace(/^\/secrets/, secrets)
      .replace(/^\/data$/, join(bin, "unused"))
      .replace("@database:5432", `@127.0.0.1:${databasePort}`)
      .replace("0.0.0.0:8787", `127.0.0.1:${port}`)
      .replace(":9187", `:${metrics}`);
  const environment = (entries) =>
    Object.fromEntries(entries.map(([name, value]) => [name, natively(value)]));
  const becomesHealthy = (start, { healthcheck }, service) =>
    until("it is healthy", async () => (await start(healthcheck.test.slice(1)).exited()).code === 0, {
      seen: () => service.output,
    });

  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  if (user.uid) for (const folder of [secrets, data]) chownSync(folder, user.uid, user.gid);
  chmodSync(bin, 0o755);
  writeFileSync(join(bin, "docker-entrypoint.sh"), POSTGRES_ENTRYPOINT, { mode: 0o755 });
  const debian = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql") : [];
  const initdb = findProgram(
    ["initdb"],
    debian.map((version) => `/usr/lib/postgresql/${version}/bin`),
  );
  const inDatabase = (command) => {
    const PATH = [bin, dirname(initdb), "/usr/bin", "/bin"].join(delimiter);
    const image = { PATH, PGDATA: data, PGPORT: String(databasePort), LC_ALL: "C" };
    const env = { ...image, ...environment(Object.entries(database.environment)) };
    return new Process(scope, command.map(natively), { cwd: data, env, ...user });
  };
  const pebble = await startPebble(scope, { validatesAt: port });
  const inRelay = (command, more = {}) => {
    const image = instruction("ENV")
      .split(" ")
      .map((pair) => pair.split("="));
    const env = { ...environment([...image, ...Object.entries(relay.environment)]), ...pebble.env };
    return new Process(scope, command, { cwd: bin, env: { PATH: BIN_DIR, ...env, ...more } });
  };
  const up = async () => {
    const postgres = inDatabase(database.entrypoint);
    scope.defer(() => postgres.end("SIGINT"));
    await becomesHealthy(inDatabase, database, postgres);
    const server = inRelay([...JSON.parse(instruction("ENTRYPOINT")), ...JSON.parse(instruction("CMD"))]);
    await becomesHealthy(inRelay, relay, server);
    return { postgres, server, password: readFileSync(join(secrets, "password"), "utf8") };
  };

  const first = await up();
  assert.match(first.password, /^[0-9a-f]{64}$/);
  const proxy = await Proxies.start(scope, { port, ca: {} });
  const host = new Host(scope, { env: { HTTPS_PROXY: proxy.http, SSL_CERT_FILE: pebble.rootFile } });
  await host.init((await first.server.prints(INIT_LINE))[1]);
  const { serial } = await fetchTls(port, "/", pebble.root);
  assert.ok((await succeeds(inRelay(["beckon-relay", "admit"]))).includes(`init 'https://${DOMAIN}/#`));
  writeFileSync(join(bin, "wrong"), "postgres");
  const guess = inRelay(["beckon-relay", "admit"], { BECKON_DATABASE_PASSWORD_FILE: join(bin, "wrong") });
  await fails(guess, /password authentication failed/);
  assert.ok(!first.server.output.includes(first.password));

  assert.equal((await first.server.end()).code, 0);
  await first.postgres.end("SIGINT");
  assert.equal((await up()).password, first.password);
  assert.equal((await fetchTls(port, "/", pebble.root)).serial, serial);
  await host.invite("device");
  assert.deepEqual(readdirSync(bin).sort(), ["docker-entrypoint.sh", "wrong"], "the relay writes no file");
});
