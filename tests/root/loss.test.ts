// The faults of chaos.test.ts in a network namespace of their own, where the kernel drops packets too.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { findProgram, REPOSITORY } from "../harness/process.ts";

const LOSS_PERCENT = 2;
const RULES = `table ip loss { chain input { type filter hook input priority 0;
  numgen random mod 100 < ${LOSS_PERCENT} counter drop; }; }`;

test("with packets lost as well, no request is lost, answered twice or allowed unasked", async (t) => {
  const [ip, nft] = ["ip", "nft"].map((name) => findProgram([name], ["/usr/sbin"]));
  const script = `${ip} link set lo up && ${nft} "$1" && "$2" --import tsx tests/chaos.test.ts && ${nft} list ruleset`;
  // With this variable, the inner tests would report to the runner, and not in words.
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  const words = ["--net", "sh", "-c", script, "sh", RULES, process.execPath];
  const { stdout } = await promisify(execFile)("unshare", words, { cwd: REPOSITORY, env }).catch((error) =>
    assert.fail(error.stdout + error.stderr),
  );
  const [answered, dropped] = [stdout.match(/\d+ answered.*/g), stdout.match(/counter packets (\d+)/)[1]];
  assert.equal(answered.length, 2);
  assert.ok(Number(dropped) > 0, "no packet was dropped");
  t.diagnostic(`${answered.join("; ")}; ${dropped} packets dropped`);
});
