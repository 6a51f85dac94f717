// Builds the app into relay/web, which the relay embeds. The same sources always give the same bytes.
import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build, type Plugin, transform } from "esbuild";

const web = fileURLToPath(new URL("..", import.meta.url));
const out = join(web, "../relay/web");
const shared: BuildOptions = {
  absWorkingDir: web,
  bundle: true,
  minify: true,
  charset: "utf8",
  // The first iOS with Web Push, and browsers of its time.
  target: ["safari16.4", "chrome111", "firefox115"],
  logLevel: "warning",
};

/**
 * esbuild makes a chunk for each set of screens that share some code: a dozen small files on first load,
 * which compress badly. With every late module importing all of the first load, they are one.
 */
const oneSharedChunk: Plugin = {
  name: "one-shared-chunk",
  setup(esbuild) {
    esbuild.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) =>
      kind === "dynamic-import"
        ? { path: relative(web, join(resolveDir, path)), namespace: "late" }
        : undefined,
    );
    esbuild.onLoad({ filter: /./, namespace: "late" }, ({ path }) => ({
      contents: `import "./src/main.tsx"; export * from ${JSON.stringify(`./${path}`)};`,
      resolveDir: web,
    }));
  },
};

/** A style sheet that a script imports is text, which that script adds to the page. */
const stylesAsText: Plugin = {
  name: "styles-as-text",
  setup(esbuild) {
    esbuild.onLoad({ filter: /later\.css$/ }, async ({ path }) => {
      const options = { loader: "css", minify: true, target: shared.target } as const;
      return { contents: (await transform(readFileSync(path, "utf8"), options)).code, loader: "text" };
    });
  },
};

rmSync(out, { recursive: true, force: true });
cpSync(join(web, "static"), out, { recursive: true });

const { metafile } = await build({
  ...shared,
  entryPoints: { app: "src/main.tsx", style: "src/styles/index.css" },
  outdir: join(out, "assets"),
  entryNames: "[name]-[hash]",
  format: "esm",
  splitting: true,
  metafile: true,
  plugins: [oneSharedChunk, stylesAsText],
});

const url = (path: string) => relative(out, join(web, path)).replaceAll("\\", "/");
const outputOf = (entry: string) =>
  Object.keys(metafile.outputs).find((path) => metafile.outputs[path].entryPoint === entry) as string;
const script = outputOf("src/main.tsx");
const needed = metafile.outputs[script].imports.filter(({ kind }) => kind === "import-statement");
const tags = [
  `<link rel="stylesheet" href="${url(outputOf("src/styles/index.css"))}">`,
  `<script type="module" src="${url(script)}"></script>`,
  ...needed.map(({ path }) => `<link rel="modulepreload" href="${url(path)}">`),
];
const page = join(out, "index.html");
writeFileSync(page, readFileSync(page, "utf8").replace("<!-- assets -->", tags.join("\n    ")));

// The scanner is large, and no use without the network.
const assets = Object.keys(metafile.outputs).filter(
  (path) => path !== outputOf("late:src/screens/scanner.tsx"),
);
const icons = readdirSync(join(out, "icons")).filter((name) => !/512|180/.test(name));
const files = [...assets.map(url), ...icons.map((name) => `icons/${name}`), "manifest.webmanifest"].sort();
const hash = createHash("sha256");
for (const file of ["index.html", ...files]) hash.update(readFileSync(join(out, file)));

await build({
  ...shared,
  entryPoints: ["src/worker/sw.ts"],
  outfile: join(out, "sw.js"),
  format: "iife",
  define: { BUILD: JSON.stringify({ version: hash.digest("hex").slice(0, 16), files: ["./", ...files] }) },
});
