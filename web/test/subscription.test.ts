// A browser whose push service never answers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { subscribe } from "../src/shell/subscription.ts";

test("a subscription that hangs ends in an error, and the relay is told of none", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const methods = [];
  const api = {
    request: async () => ({ vapid_key: "" }),
    call: async (method) => methods.push(method) && null,
  };
  const hang = () => {
    queueMicrotask(() => t.mock.timers.tick(60_000));
    return new Promise(() => {});
  };
  const pushManager = { getSubscription: async () => null, subscribe: hang };
  await assert.rejects(subscribe(api, { pushManager }), /push service did not answer/);
  assert.deepEqual(methods, ["GET"]);
});
