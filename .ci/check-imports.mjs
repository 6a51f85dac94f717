// Holds the direction of imports: a room may import only those before it in its list. Tests may import any.
// Biome finds cycles among the web app's files. `cargo-modules` could do so for Rust, but takes minutes to compile.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const MAX_ROOMS = 15;
const ROOMS = {
  "protocol/src":
    "ids keys signed seal roster manage request reading card order update page api wire typescript",
  "crates/redact/src":
    "sensitive values pattern named statements files commands terminal arguments input text",
  "crates/tracker/src": "identity ids event guess run runs draft tracker",
  "agent-bridge/src": "judge sys uplink ipc agents hook supervise wrapper work launch daemon device commands",
  "relay/src": "config outbound pager fleet flow store journal push relay cluster edge server ops",
  "web/src": "styles wire client model shell parts request work inbox screens worker app main",
};

const roomOf = (path) => path.split(sep)[0].replace(/\.\w+$/, "");

/** The first name of each path in `a::{b, c}, d`. */
function firstNames(paths) {
  let flat = paths;
  while (flat.includes("{")) flat = flat.replace(/\{[^{}]*\}?/g, "");
  return flat.split(",").map((path) => path.match(/\w+/)?.[0]);
}

function rustImports(path, source) {
  if (path.split(sep).some((name) => name === "tests" || name === "tests.rs")) return [];
  const code = source.split(/^#\[cfg\(test\)\]\nmod tests \{/m)[0].replace(/^\s*\/\/.*/gm, "");
  const root = `(?:crate::|${"super::".repeat(path.split(sep).length)})`;
  const found = code.matchAll(new RegExp(`${root}(?:(\\w+)|\\{([^;]*)\\};)`, "g"));
  return [...found].flatMap(([, one, several]) => one ?? firstNames(several));
}

/** The room behind each name that a crate's root passes on. */
function reexports(folder) {
  const root = join(folder, "lib.rs");
  const found = existsSync(root) ? readFileSync(root, "utf8").matchAll(/^pub use (\w+)::([^;]*);/gm) : [];
  return new Map([...found].flatMap(([, room, names]) => names.match(/\w+/g).map((name) => [name, room])));
}

function webImports(path, source) {
  const found = source.matchAll(/(?:from |import\()"(\.[^"]+)"/g);
  return [...found].map(([, target]) => roomOf(join(dirname(path), target)));
}

const faults = new Set();
for (const [folder, list] of Object.entries(ROOMS)) {
  const rooms = list.split(" ");
  const passedOn = reexports(folder);
  if (rooms.length > MAX_ROOMS) faults.add(`${folder} has more than ${MAX_ROOMS} rooms`);
  for (const path of readdirSync(folder, { recursive: true })) {
    if (!/\.(rs|tsx?)$/.test(path) || ["lib.rs", "main.rs", "tests.rs"].includes(path)) continue;
    const own = rooms.indexOf(roomOf(path));
    if (own < 0) {
      faults.add(`${join(folder, path)} is in no room; move it, or add its room to .ci/check-imports.mjs`);
      continue;
    }
    const read = path.endsWith(".rs") ? rustImports : webImports;
    for (const name of read(path, readFileSync(join(folder, path), "utf8"))) {
      const room = passedOn.get(name) ?? name;
      if (rooms.indexOf(room) > own) faults.add(`${join(folder, path)} imports the later room ${room}`);
    }
  }
}
for (const fault of faults) console.error(fault);
process.exitCode = faults.size > 0 ? 1 : 0;
