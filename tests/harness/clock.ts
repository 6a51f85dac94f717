// A wall clock that a test sets, for the real binaries, by libfaketime.
import { existsSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY } from "./process.ts";

/** The second is where scripts/test unpacks packages for a user who may not install them. */
const LIBRARY_FOLDERS = ["/usr/lib", join(REPOSITORY, "target/tools/root/usr/lib")];

function findLibrary() {
  for (const folder of LIBRARY_FOLDERS.filter(existsSync)) {
    for (const architecture of ["", ...readdirSync(folder)]) {
      const path = join(folder, architecture, "faketime/libfaketimeMT.so.1");
      if (existsSync(path)) return path;
    }
  }
  throw new Error("libfaketime is not installed; scripts/test says how to get it");
}

export class Clock {
  #file;

  constructor(scope) {
    this.#file = join(scope.directory(), "offset");
    this.set("+0");
    /** Goes before a command, which then reads this clock. Its timers run as ever, as when a real clock is set. */
    this.enter = [
      ...["/usr/bin/env", `LD_PRELOAD=${findLibrary()}`, `FAKETIME_TIMESTAMP_FILE=${this.#file}`],
      ...["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_DISABLE_SHM=1"],
    ];
  }

  /** How far it is from the real one, such as `+100d`, `-3y` or `+20m`. It holds at once for what is running. */
  set(offset) {
    writeFileSync(`${this.#file}.new`, offset);
    renameSync(`${this.#file}.new`, this.#file);
  }
}
