// What the real agents have in common: a terminal, a mock model, and no way out of the machine.
import { mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Terminal } from "./terminal.ts";

export const KEY = "made-up-key";
/** The command of the MCP server `ops`. */
export const OPS = [process.execPath, fileURLToPath(new URL("mcp-server.mjs", import.meta.url))];
/** An agent takes a key that follows text or a new dialog too closely as a slip, and shows no sign of it. */
const SLIP_WINDOW_MS = 400;

export const inPackage = (name, ...path) =>
  join(dirname(createRequire(import.meta.url).resolve(`${name}/package.json`)), ...path);

/** The mock refuses to tunnel, so that nothing leaves the machine. */
export const fenced = ({ url }) => ({ HTTPS_PROXY: url, HTTP_PROXY: url, NO_PROXY: "127.0.0.1,localhost" });

export function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
}

export class Agent extends Terminal {
  constructor(model) {
    super();
    this.model = model;
  }

  /** Types a prompt or a slash command, and scripts the model's `replies` to it. */
  async prompt(text, ...replies) {
    this.model.on(text, ...replies);
    await this.type(text);
    await this.shows(text);
    await this.pressCalmly("Enter");
  }

  async pressCalmly(key) {
    await sleep(SLIP_WINDOW_MS);
    await this.press(key);
  }

  hides(text) {
    return this.watch(`the terminal no longer shows ${text}`, (screen) => !screen.includes(text));
  }
}
