// What a test starts, and its undoing: every part of the harness registers its own end here.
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

/** A port that was free a moment ago, for a program that must come back on the same one. */
export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}
