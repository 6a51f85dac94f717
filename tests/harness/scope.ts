// What a test starts, and its undoing: every part of the harness registers its own end here.
import { randomInt } from "node:crypto";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";

export class Scope {
  #undo = [];

  /** `owner` is a test's context, or `{ after }` from node:test for a scope that a whole file shares. */
  constructor(owner) {
    owner.after(() => this.close());
  }

  defer(undo) {
    this.#undo.push(undo);
  }

  /** Under /tmp whatever TMPDIR says, as a socket's path may have only about 100 bytes. */
  directory() {
    const path = realpathSync(mkdtempSync(join("/tmp", "beckon-")));
    this.defer(() => {
      if (!process.env.BECKON_KEEP_FILES) rmSync(path, { recursive: true, force: true, maxRetries: 10 });
    });
    return path;
  }

  /** Listens on a free loopback port, and gives the server's origin. */
  async listen(server) {
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    this.defer(() => {
      server.closeAllConnections();
      server.close();
    });
    return `http://127.0.0.1:${server.address().port}`;
  }

  /** Undoes everything, newest first, even where one step fails. */
  async close() {
    const failures = [];
    for (const undo of this.#undo.splice(0).reverse()) {
      try {
        await undo();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}

/**
 * A port for a program that binds it later, or must come back on the same one. It lies below the range that the
 * kernel hands out, and an abstract socket keeps other test files off it until this one ends.
 */
export async function freePort() {
  for (;;) {
    const port = randomInt(11_000, 30_000);
    const claim = await bind({ path: `\0beckon-port-${port}` });
    const probe = claim && (await bind({ port, host: "127.0.0.1" }));
    if (!probe) continue;
    await new Promise((resolve) => probe.close(resolve));
    return port;
  }
}

/** A listening server, or undefined where the address is taken. */
function bind(address) {
  const server = createServer().unref();
  return new Promise((resolve, reject) => {
    server.on("error", (error) => (error.code === "EADDRINUSE" ? resolve(undefined) : reject(error)));
    server.listen(address, () => resolve(server));
  });
}
