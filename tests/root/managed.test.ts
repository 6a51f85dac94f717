// An administrator's settings that keep hooks from running. The agent and the bridge get an /etc of their own.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Host } from "../harness/host.ts";
import { claudeBriefly, tryEach } from "../harness/obstacles.ts";
import { Scope } from "../harness/scope.ts";

test("doctor agrees with Claude Code on its managed settings", async (t) => {
  const scope = new Scope(t);
  const etc = scope.directory();
  for (const name of ["passwd", "group", "hosts"]) copyFileSync(join("/etc", name), join(etc, name));
  const enter = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc];
  const host = new Host(scope, { enter });
  await host.install();
  const managed = join(etc, "claude-code/managed-settings.json");
  const dropIn = join(etc, "claude-code/managed-settings.d/10-hooks.json");
  const only = { allowManagedHooksOnly: true };
  const strict = (value: boolean | string[]) => ({ strictPluginOnlyCustomization: value });
  await tryEach(host, claudeBriefly(host), [
    {
      files: { [managed]: only },
      says: /allowManagedHooksOnly.*\/etc\/claude-code\/managed-settings.json; ask/,
    },
    { files: { [managed]: { disableAllHooks: true } }, says: /disableAllHooks.*administrator/ },
    { files: { [managed]: strict(true) }, says: /strictPluginOnlyCustomization/ },
    { files: { [managed]: strict(["hooks"]), [dropIn]: strict(["mcp"]) }, says: /covers hooks/ },
    { files: { [managed]: strict(["mcp"]) } },
    { files: { [dropIn]: only }, says: /10-hooks.json/ },
    { files: { [managed]: only, [dropIn]: { allowManagedHooksOnly: false } } },
    {
      files: {
        [managed]: { disableAllHooks: false },
        "project/.claude/settings.json": { disableAllHooks: true },
      },
    },
  ]);
});
