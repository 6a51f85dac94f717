// The committed bundle, as a browser would first fetch it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

const MAX_FIRST_LOAD_BYTES = 60_000;

const read = (file) => readFileSync(new URL(`../../relay/web/${file}`, import.meta.url));
const page = read("index.html").toString();
const linked = [...page.matchAll(/(?:href|src)="([^"]+)"/g)].map(([, url]) => url);

test("the first load is within its limit, compressed", (t) => {
  const files = new Set(["index.html", ...linked.filter((url) => !url.endsWith(".png"))]);
  for (const file of files) {
    for (const [, name] of read(file)
      .toString()
      .matchAll(/(?:from|import)"\.\/([^"]+)"/g))
      files.add(`assets/${name}`);
  }
  const bytes = [...files].reduce((sum, file) => sum + gzipSync(read(file)).length, 0);
  t.diagnostic(`${bytes} bytes in ${files.size} files`);
  assert.ok(files.size > 4 && bytes < MAX_FIRST_LOAD_BYTES, `${bytes} bytes`);
});

test("the page has only relative URLs, and no inline script or style", () => {
  assert.deepEqual(
    linked.filter((url) => /^(\/|\w+:)/.test(url)),
    [],
  );
  assert.doesNotMatch(page, /<script(?![^>]* src=)|<style| style=| on\w+=/);
});
