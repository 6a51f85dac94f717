// Workers that draw one line over and over: a count that moves is progress, and a clock is not.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { BRIDGE } from "./harness/host.ts";
import { LoneHost } from "./harness/runs.ts";
import { Terminal } from "./harness/terminal.ts";

const flags = ["--worker", "--tick", "1"];
const redraw = (line: string) =>
  `n=0; while [ -d fleet ]; do n=$((n + 1)); printf '\\r${line}' $n; sleep 0.1; done`;

test("a redrawn count keeps a worker working, on a pipe and on a terminal, and a clock does not", async (t) => {
  const host = new LoneHost(t);
  const downloads = await host.scope.listen(
    createServer((request, response) => {
      response.writeHead(200, { "content-length": 1e12 }).write("x".repeat(100_000));
      if (request.url === "/stuck") return;
      const trickle = setInterval(() => response.write("x".repeat(10_000)), 100);
      response.on("close", () => clearInterval(trickle));
    }),
  );
  await host.startDaemon();
  host.wrap("rows", redraw("Migrated %d/400000 rows"), { flags });
  host.wrap("curl", `exec curl -o /dev/null ${downloads}/moving`, { flags });
  const ffmpeg = redraw("frame=%5d fps= 30 q=28.0 size=     256kB bitrate=N/A speed=1.0x");
  await new Terminal().open(
    host.scope,
    [BRIDGE, "run", "--id", "frames", "--tick", "1", "--", "sh", "-c", ffmpeg],
    {
      cwd: host.project,
      env: host.env,
    },
  );
  host.wrap("clock", redraw("Migrated 1200/400000 rows, %ds elapsed"), { flags });
  host.wrap("stuck", `exec curl -o /dev/null ${downloads}/stuck`, { flags });

  await host.seesState("clock", "stalled");
  await host.seesState("stuck", "stalled");
  for (const id of ["rows", "curl", "frames"]) {
    await host.seesRun(`${id} after six ticks`, (run) => run.id === id && run.ticks.length >= 6);
    assert.ok(!host.log(id).some(({ event }) => event === "stalled"), JSON.stringify(host.log(id)));
  }
});
