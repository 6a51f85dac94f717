// The manual's recipes that start real agents. The Agent SDK is fetched here, since it brings a Claude Code of its own.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { CLAUDE, prepare } from "./harness/claude.ts";
import { pairDesk } from "./harness/desk.ts";
import { bash } from "./harness/model.ts";
import { Process, REPOSITORY } from "./harness/process.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const SDK = "@anthropic-ai/claude-agent-sdk@0.3.358";
const world = await World.start({ after });
const { host, scope } = world;
const model = await host.model();
const recipe = (name) => join(REPOSITORY, "docs/recipes", name);

test("an Agent SDK program runs what the phone allows, and hears why the rest was denied", async () => {
  const device = await world.device();
  const folder = scope.directory();
  execFileSync("npm", ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", SDK]);
  copyFileSync(recipe("approve.mjs"), join(folder, "approve.mjs"));
  const prompt = model.on("Tidy up", bash("touch allowed"), bash("touch denied"));
  const program = new Process(scope, [process.execPath, join(folder, "approve.mjs"), prompt], {
    cwd: host.project,
    env: prepare(host, model, {}),
  });
  const asked = (words) => device.isAsked(words, () => program.output);
  await device.answer(await asked("touch allowed"), { type: "reply", answers: [["Allow"]] });
  await device.deny(await asked("touch denied"), "Leave that one");
  await model.hears("Leave that one");
  assert.deepEqual(
    [(await program.exited()).code, host.has("allowed"), host.has("denied")],
    [0, true, false],
  );
});

test("a script starts five workers, waits for them, and collects five diffs", async () => {
  host.commitFirst({ "README.md": "A shop\n" });
  await host.ok(["steer", "on"]);
  await host.addLauncher("claude", {
    command: [CLAUDE, "--allowedTools=Bash", "--permission-mode", "manual"],
    env: prepare(host, model, {}),
  });
  const desk = await pairDesk(world, ["--steer"]);
  const [{ name }] = (await desk.json("fleet", "launchers")).launchers;
  const parts = [1, 2, 3, 4, 5];
  const tasks = parts.map((n) => model.on(`Write part ${n}`, bash(`echo part-${n} > part.txt`)));
  const { project } = desk.machine;
  const script = new Process(
    scope,
    ["sh", recipe("workers.sh"), name, desk.machine.write("tasks", tasks.join("\n"))],
    { cwd: project, env: desk.env },
  );
  const { code, stderr } = await until("the script ends", () => script.result, {
    deadline: 120_000,
    seen: async () => script.output + (await desk.ok("fleet", "runs")),
  });
  assert.equal(code, 0, stderr);
  const diffs = readdirSync(project).filter((file) => file.endsWith(".diff"));
  assert.deepEqual(
    diffs.map((file) => readFileSync(join(project, file), "utf8")).sort(),
    parts.map(
      (n) =>
        `diff --git a/part.txt b/part.txt\nnew file mode 100644\n--- /dev/null\n+++ b/part.txt\n@@ -0,0 +1,1 @@\n+part-${n}\n`,
    ),
  );
});
