import assert from "node:assert/strict";
import { test } from "node:test";
import { Api } from "../src/client/api.ts";

const refusedWith = (json) => {
  const fetch = async () => Response.json(json, { status: 403 });
  return new Api({ fetch }, "https://relay.example").request("GET", "info");
};

test("a gateway's 403 is no removal, even in JSON like the relay's", async () => {
  const refusal = { code: "removed", message: "Access removed" };
  await assert.rejects(refusedWith(refusal), { code: "unreachable" });
  await assert.rejects(refusedWith({ ...refusal, head: null }), { code: "removed" });
});
