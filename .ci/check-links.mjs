// Every relative link, picture and anchor in the manual leads somewhere, and so does every page that the source names.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const git = (...args) => execFileSync("git", args, { encoding: "utf8" }).trim().split("\n");
const proseOf = (path) => readFileSync(path, "utf8").replace(/^```.*?^```/gms, "");

/** As GitHub makes them. */
const anchorsOf = (path) =>
  [...proseOf(path).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );

const faults = [];
for (const page of git("ls-files", "*.md", ":!*/fixtures/*")) {
  for (const [, link, picture] of proseOf(page)
    .replace(/`[^`\n]*`/g, "")
    .matchAll(/\]\(([^)\s]+)\)|src="([^"]+)"/g)) {
    const [file, anchor] = (link ?? picture).split("#");
    if (/^\w+:/.test(file)) continue;
    const target = file ? join(dirname(page), file) : page;
    if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)))
      faults.push(`${page}: ${link ?? picture}`);
  }
}
// These two hold made-up paths.
const sources = [":!*.md", ":!*/fixtures/*", ":!crates/redact"];
for (const mention of git("grep", "-oE", "docs/[a-z/-]+\\.md", "--", ...sources)) {
  if (!existsSync(mention.split(":")[1])) faults.push(mention);
}
for (const fault of faults) console.error(`leads nowhere: ${fault}`);
process.exitCode = faults.length > 0 ? 1 : 0;
