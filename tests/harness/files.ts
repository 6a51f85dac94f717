// Searching what a program left on disk for text that must never be there.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Whether `bytes` holds `text` as it is, in hex, or in base64 of either alphabet at any alignment. */
export function holds(bytes, text) {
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

export function filesHolding(directory, text) {
  return filesUnder(directory).filter((path) => {
    try {
      return holds(readFileSync(path), text);
    } catch (error) {
      // A running program may remove a file between the listing and the reading.
      if (error.code === "ENOENT") return false;
      throw error;
    }
  });
}
