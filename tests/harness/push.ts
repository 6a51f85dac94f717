// A push service as strict as the real ones. It shares no code with the relay: it checks the VAPID token
// (RFC 8292) with Node's crypto and decrypts the body (RFC 8291) with http_ece.
import assert from "node:assert/strict";
import { createECDH, createPublicKey, randomBytes, randomUUID, verify } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import ece from "http_ece";
import { until } from "./wait.ts";

const MAX_BODY_BYTES = 4096;
const MAX_TOKEN_SECONDS = 24 * 60 * 60;

export class PushService {
  /** Why each refused push was refused. Any at all fails the test. */
  faults = [];
  /** For a relay whose clock the test sets: a token with a wrong date is refused, and is no fault. */
  expectsWrongClock = false;
  #subscriptions = new Map();

  static async start(scope) {
    const service = new PushService();
    service.url = await scope.listen(createServer((request, response) => service.#serve(request, response)));
    scope.defer(() => assert.deepEqual(service.faults, []));
    return service;
  }

  /** `serverKey` is the VAPID public key, in base64url, that every push must then be signed with. */
  subscribe(serverKey) {
    const path = `/${randomUUID()}`;
    const subscription = new Subscription(this, this.url + path, serverKey);
    this.#subscriptions.set(path, subscription);
    return subscription;
  }

  async #serve(request, response) {
    const body = await buffer(request).catch(() => undefined);
    const subscription = this.#subscriptions.get(request.url);
    if (!body || !subscription) return response.writeHead(404).end();
    if (subscription.failWith)
      return response.writeHead(subscription.failWith, subscription.failHeaders).end();
    try {
      const { headers } = request;
      checkVapid(headers.authorization, subscription.serverKey, this.url);
      assert.match(headers.ttl, /^\d+$/);
      assert.equal(headers["content-encoding"], "aes128gcm");
      assert.ok(body.length <= MAX_BODY_BYTES, `a body of ${body.length} bytes`);
      subscription.pushes.push({ headers, text: subscription.decrypt(body) });
      response.writeHead(201).end();
    } catch (error) {
      const isExpected = this.expectsWrongClock && /^the token has .* s left$/.test(error.message);
      if (!isExpected) this.faults.push(error.message);
      response.writeHead(400).end(JSON.stringify({ reason: error.message }));
    }
  }
}

class Subscription {
  /** Each accepted push, as `{ headers, text }`. */
  pushes = [];
  /** Set to a status, such as 410 or 503, to answer every push with it. */
  failWith;
  failHeaders = {};
  #key = createECDH("prime256v1");
  #auth = randomBytes(16);
  #taken = 0;

  constructor(service, endpoint, serverKey) {
    Object.assign(this, { service, endpoint, serverKey });
    this.keys = { p256dh: this.#key.generateKeys("base64url"), auth: this.#auth.toString("base64url") };
  }

  decrypt(body) {
    return ece
      .decrypt(body, { version: "aes128gcm", privateKey: this.#key, authSecret: this.#auth })
      .toString();
  }

  /** Passes over the pushes so far. */
  skip() {
    this.#taken = this.pushes.length;
  }

  /** Waits for the first push that has not been taken yet. */
  async next() {
    const push = await until("a push arrives", () => this.pushes[this.#taken], {
      seen: () => this.service.faults.join("\n"),
    });
    this.#taken += 1;
    return push;
  }
}

function checkVapid(authorization, serverKey, origin) {
  assert.match(authorization, /^vapid t=[\w.-]+, ?k=[\w-]+$/);
  const [, token, key] = authorization.match(/t=([\w.-]+), ?k=([\w-]+)/);
  assert.equal(key, serverKey, "the key is not the one that the subscription was made with");
  const [header, claims, signature] = token.split(".").map((part) => Buffer.from(part, "base64url"));
  const point = Buffer.from(key, "base64url");
  const [x, y] = [point.subarray(1, 33), point.subarray(33)].map((half) => half.toString("base64url"));
  const publicKey = createPublicKey({ format: "jwk", key: { kty: "EC", crv: "P-256", x, y } });
  const signed = Buffer.from(token.slice(0, token.lastIndexOf(".")));
  assert.equal(JSON.parse(header).alg, "ES256");
  assert.ok(
    verify("sha256", signed, { key: publicKey, dsaEncoding: "ieee-p1363" }, signature),
    "bad signature",
  );

  const { aud, exp, sub } = JSON.parse(claims);
  const secondsLeft = exp - Date.now() / 1000;
  assert.equal(aud, origin);
  assert.ok(secondsLeft > 0 && secondsLeft <= MAX_TOKEN_SECONDS, `the token has ${secondsLeft} s left`);
  assert.match(sub, /^(https:\/\/|mailto:)/);
  assert.doesNotMatch(sub, /localhost|\.(invalid|local)\b/, "Apple refuses this contact");
}
