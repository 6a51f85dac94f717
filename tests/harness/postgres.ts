// A private PostgreSQL cluster on loopback, thrown away with its scope.
import assert from "node:assert/strict";
import { chownSync, existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { findProgram, Process } from "./process.ts";
import { freePort } from "./scope.ts";
import { until } from "./wait.ts";

/** Debian keeps the server's programs off PATH. */
const DEBIAN = "/usr/lib/postgresql";
/** PostgreSQL refuses to run as root. */
const NOBODY = { uid: 65534, gid: 65534 };

const urlOf = (port) => `postgres://beckon@127.0.0.1:${port}/postgres`;

export async function startPostgres(scope) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const folders = versions.map((version) => join(DEBIAN, version, "bin"));
  const bin = dirname(realpathSync(findProgram(["initdb"], folders)));
  const isRoot = process.getuid() === 0;
  const newDirectory = () => {
    const directory = scope.directory();
    if (isRoot) chownSync(directory, NOBODY.uid, NOBODY.gid);
    return directory;
  };
  const run = (directory, name, ...args) =>
    new Process(scope, [findProgram([name], [bin, ...folders]), "-D", directory, ...args], {
      cwd: directory,
      env: { LC_ALL: "C" },
      ...(isRoot && NOBODY),
    });
  const outputOf = async (process) => {
    const { code, stdout, stderr } = await process.exited();
    assert.equal(code, 0, stderr);
    return stdout.trim();
  };
  const start = async (directory, port) => {
    const server = run(directory, "postgres", "-h", "127.0.0.1", "-p", String(port), "-k", "", "-F");
    scope.defer(() => server.end("SIGINT"));
    await server.prints(/ready to accept (read.only )?connections/);
    return server;
  };
  const psqlAt = (port, statements) =>
    new Process(
      scope,
      [findProgram(["psql"], [bin]), "-XAtq", urlOf(port), ...statements.flatMap((sql) => ["-c", sql])],
      { env: { LC_ALL: "C" } },
    );

  const port = await freePort();
  const database = {
    url: urlOf(port),
    directory: newDirectory(),
    /** Starts `psql` on these statements, one after the other. */
    psql: (...statements) => psqlAt(port, statements),
    /** Runs them to their end, and gives what they print. */
    query: (...statements) => outputOf(psqlAt(port, statements)),
    /** An immediate shutdown, which the next start recovers from as from a crash. */
    stop: () => server.end("SIGQUIT"),
    async resume() {
      server = await start(database.directory, port);
    },
    async restart() {
      await database.stop();
      await database.resume();
    },
    /**
     * Starts a streaming copy, lets it catch up, and cuts its stream, so that it lacks all that is written from then
     * on. Gives the failover: the server dies, and the copy takes its address and is promoted.
     */
    async laggingCopy() {
      const [directory, ownPort] = [newDirectory(), await freePort()];
      const ask = (...statements) => outputOf(psqlAt(ownPort, statements));
      await outputOf(run(directory, "pg_basebackup", "-d", database.url, "-R", "-c", "fast", "--no-sync"));
      const copy = await start(directory, ownPort);
      const written = await database.query("SELECT pg_current_wal_flush_lsn()");
      const level = `SELECT 1 FROM pg_stat_wal_receiver WHERE pg_last_wal_replay_lsn() >= '${written}'`;
      await until("the copy has caught up", () => ask(level));
      await ask("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()");
      await until("the copy is cut off", async () => !(await ask("SELECT 1 FROM pg_stat_wal_receiver")));
      return async () => {
        await database.stop();
        await copy.end("SIGINT");
        database.directory = directory;
        await database.resume();
        await database.query("SELECT pg_promote()");
      };
    },
  };
  await outputOf(run(database.directory, "initdb", "-U", "beckon", "-A", "trust", "-E", "UTF8", "--no-sync"));
  let server = await start(database.directory, port);
  return database;
}
