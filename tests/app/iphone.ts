// A small model of how each version of iOS handles a push, around the app's real service worker. Its rules come
// from WebKit's source and Apple's documentation: none of this has run on an iPhone.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { WebSocket } from "ws";
import { REPOSITORY } from "../harness/process.ts";

const WORKER = readFileSync(join(REPOSITORY, "relay/web/sw.js"), "utf8");

/** `declarative` lists where a version looks for `mutable` and `app_badge`; with none, a push is only bytes. */
export const VERSIONS = {
  "16.4 to 17": { workerReadsKeys: false },
  "18.0 to 18.3": { workerReadsKeys: true },
  "18.4 to 26.1": { workerReadsKeys: true, declarative: (message) => [message.notification] },
  "after 26.1": { workerReadsKeys: true, declarative: (message) => [message, message.notification] },
};

export class IPhone {
  /** The lock screen, oldest first. A tag replaces nothing. */
  notifications = [];
  badge;
  /** Each request that the worker made for the last push, as `METHOD /path`. */
  requests = [];
  isLocked = false;
  /** Makes the worker's script throw. */
  isWorkerBroken = false;
  /** Leaves the worker's requests unanswered. */
  isNetworkStuck = false;

  /** `storage` is a headless device's, and `scope` is where its app is. */
  constructor(version, storage, scope) {
    Object.assign(this, { rules: VERSIONS[version], storage, scope });
  }

  /** Gives the notification that the push put on the screen. */
  async receive({ text }) {
    this.requests = [];
    const before = new Set(this.notifications);
    if (this.rules.declarative) await this.#receiveDeclarative(JSON.parse(text));
    else {
      await this.#runWorker(
        { data: { json: () => JSON.parse(text) } },
        async (title, options) => this.#display({ title, ...options }),
        async (badge) => (this.badge = badge),
      );
    }
    const shown = this.notifications.filter((one) => !before.has(one));
    if (shown.length !== 1) throw new Error(`a push must show one notification, and showed ${shown.length}`);
    return shown[0];
  }

  async #receiveDeclarative(message) {
    const read = (name) => this.rules.declarative(message).find((level) => name in level)?.[name];
    let { notification } = message;
    let badge = read("app_badge");
    if (message.web_push !== 8030 || !notification.title || !URL.canParse(notification.navigate)) {
      throw new Error("not a declarative push");
    }
    if (read("mutable") === true) {
      // Both calls only note the change, and their promises never settle. It shows once the event is over.
      const never = new Promise(() => {});
      const replace = (title, { data: _lost, ...options }) => {
        if (!URL.canParse(options.navigate)) return Promise.reject(new TypeError("no valid navigate"));
        notification = { title, ...options };
        return never;
      };
      const setBadge = (count) => {
        badge = count;
        return never;
      };
      await this.#runWorker({ notification, data: null }, replace, setBadge).catch(() => {});
    }
    this.#display(notification);
    this.badge = badge ?? this.badge;
  }

  #display({ title, body, tag, navigate, data = null }) {
    const close = () => {
      this.notifications = this.notifications.filter((other) => other !== notification);
    };
    const notification = { title, body, tag, navigate, data, close };
    this.notifications.push(notification);
  }

  /** Starts the worker afresh, and waits until all that it passed to `waitUntil` has settled. */
  async #runWorker(event, showNotification, setAppBadge) {
    if (this.isWorkerBroken) throw new Error("the worker did not start");
    const listeners = {};
    const getNotifications = async () => [...this.notifications];
    const globals = {
      self: {
        registration: { scope: this.scope, showNotification, getNotifications },
        navigator: { setAppBadge },
        addEventListener: (type, listener) => (listeners[type] = listener),
      },
      location: new URL("sw.js", this.scope),
      Notification: {},
      WebSocket,
      console: { warn() {} },
      indexedDB: this.#indexedDB(),
      fetch: (url, options) => {
        this.requests.push(`${options.method} ${new URL(url).pathname}`);
        return this.isNetworkStuck ? new Promise(() => {}) : fetch(url, options);
      },
    };
    new Function(...Object.keys(globals), WORKER)(...Object.values(globals));
    const work = [];
    listeners.push({ ...event, waitUntil: (promise) => work.push(promise) });
    await Promise.all(work);
  }

  /** As much of IndexedDB as the app uses. A record with a `CryptoKey` that cannot be unlocked reads as null. */
  #indexedDB() {
    const readsKeys = this.rules.workerReadsKeys && !this.isLocked;
    const store = {
      get: (key) => {
        const value = this.storage.get(key);
        return { result: readsKeys || !holdsKey(value) ? value : null };
      },
      put: (value, key) => ({ result: this.storage.set(key, value) }),
    };
    const soon = (target, handler) => {
      setImmediate(() => target[handler]());
      return target;
    };
    const database = { transaction: () => soon({ objectStore: () => store }, "oncomplete"), close() {} };
    return { open: () => soon({ result: database }, "onsuccess") };
  }
}

const holdsKey = (value) =>
  value instanceof CryptoKey || (value instanceof Object && Object.values(value).some(holdsKey));
