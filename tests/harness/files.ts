// Searching what a program left on disk for text that must never be there.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Whether `bytes` holds any of `texts`, also inside a signed message's payload. */
export function holds(bytes, ...texts) {
  const encoded = bytes.toString("latin1").match(/[\w-]{40,}/g) ?? [];
  const decoded = Buffer.concat(encoded.map((part) => Buffer.from(part, "base64url")));
  return texts.some((text) => isIn(bytes, text) || isIn(decoded, text));
}

/** As it is, in hex, or in base64 of either alphabet at any alignment. */
function isIn(bytes, text) {
  assert.ok(text.length >= 12, "a shorter text would be found by chance");
  const forms = [text, Buffer.from(text).toString("hex")];
  for (const lead of ["", " ", "  "]) {
    for (const alphabet of ["base64", "base64url"]) {
      // The first and last groups also depend on the neighbouring bytes.
      forms.push(
        Buffer.from(lead + text)
          .toString(alphabet)
          .slice(4, -4),
      );
    }
  }
  return forms.some((form) => bytes.includes(form));
}

export function filesUnder(directory) {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) return filesUnder(path);
    return entry.isFile() ? [path] : [];
  });
}

export function filesHolding(directory, ...texts) {
  return filesUnder(directory).filter((path) => {
    try {
      return holds(readFileSync(path), ...texts);
    } catch (error) {
      // A running program may remove a file between the listing and the reading.
      if (error.code === "ENOENT") return false;
      throw error;
    }
  });
}
