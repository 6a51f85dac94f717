// A private PostgreSQL cluster on loopback, thrown away with its scope.
import assert from "node:assert/strict";
import { chownSync, existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { findProgram, Process } from "./process.ts";
import { freePort } from "./scope.ts";

/** Debian keeps the server's programs off PATH. */
const DEBIAN = "/usr/lib/postgresql";
/** PostgreSQL refuses to run as root. */
const NOBODY = { uid: 65534, gid: 65534 };

export async function startPostgres(scope) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const bin = dirname(
    findProgram(
      ["initdb"],
      versions.map((version) => join(DEBIAN, version, "bin")),
    ),
  );
  const directory = scope.directory();
  const isRoot = process.getuid() === 0;
  if (isRoot) chownSync(directory, NOBODY.uid, NOBODY.gid);
  const run = (name, ...args) =>
    new Process(scope, [join(bin, name), "-D", directory, ...args], {
      cwd: directory,
      env: { LC_ALL: "C" },
      ...(isRoot && NOBODY),
    });

  const made = await run("initdb", "-U", "beckon", "-A", "trust", "-E", "UTF8", "--no-sync").exited();
  assert.equal(made.code, 0, made.stderr);
  const port = await freePort();
  const start = async () => {
    const server = run("postgres", "-h", "127.0.0.1", "-p", String(port), "-k", "", "-F");
    scope.defer(() => server.end("SIGINT"));
    await server.prints(/ready to accept connections/);
    return server;
  };
  let server = await start();
  /** An immediate shutdown, which the next start recovers from as from a crash. */
  const stop = () => server.end("SIGQUIT");
  const resume = async () => {
    server = await start();
  };
  const restart = async () => {
    await stop();
    await resume();
  };
  const url = `postgres://beckon@127.0.0.1:${port}/postgres`;
  /** Starts `psql` on these statements, one after the other. */
  const psql = (...statements) =>
    new Process(
      scope,
      [findProgram(["psql"], [bin]), "-XAtq", url, ...statements.flatMap((sql) => ["-c", sql])],
      {
        cwd: directory,
        env: { LC_ALL: "C" },
      },
    );
  return { url, directory, psql, stop, resume, restart };
}
