// A phone: Chromium at a phone's size, with a profile that keeps its keys, and the mock push service.
import { chromium } from "playwright-core";
import { findProgram } from "./process.ts";
import { DEADLINE_MS, has, until } from "./wait.ts";

const BROWSERS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/** Chromium's own `subscribe` needs Google's service. Kept as text, since it runs in the page. */
const PUSH_STUB = `if (globalThis.PushManager) {
  const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0)).buffer;
  const wrap = (made) => made && {
    endpoint: made.endpoint,
    expirationTime: null,
    options: { userVisibleOnly: true, applicationServerKey: decode(made.serverKey) },
    getKey: (name) => decode(made.keys[name]),
    toJSON: () => ({ endpoint: made.endpoint, expirationTime: null, keys: made.keys }),
    unsubscribe: () => mockPush("unsubscribe").then(() => true),
  };
  PushManager.prototype.getSubscription = () => mockPush("get").then(wrap);
  PushManager.prototype.subscribe = ({ applicationServerKey: key }) =>
    mockPush("subscribe", [...new Uint8Array(typeof key === "string" ? decode(key) : key)]).then(wrap);
}`;

/** Tells of the next click. By then the app has marked a control that refuses it as disabled. */
const NOTE_CLICK = `addEventListener("click", ({ target }) => {
  const control = target.closest("button, label");
  noteClick(control !== null && !control.matches("[aria-disabled=true], :has([aria-disabled=true])"));
}, { capture: true, once: true })`;

export class Phone {
  /** The mock push service's side of this phone's subscription, once the app has made one. */
  subscription;
  /** Uncaught errors of the page. */
  errors = [];
  #options;
  #push;
  /** For each click since a press began, whether a control took it. */
  #clicks = [];

  /** `options` go to Playwright, such as `userAgent` or `colorScheme`. */
  static async start(scope, push, options = {}) {
    const phone = new Phone();
    phone.#push = push;
    phone.#options = options;
    phone.profile = scope.directory();
    await phone.switchOn();
    scope.defer(() => phone.switchOff());
    return phone;
  }

  async switchOn() {
    this.context = await chromium.launchPersistentContext(this.profile, {
      executablePath: process.env.CHROMIUM ?? findProgram(BROWSERS),
      args: ["--disable-gpu", "--disable-quic"],
      viewport: { width: 390, height: 844 },
      isMobile: true,
      hasTouch: true,
      permissions: ["notifications"],
      ...this.#options,
    });
    this.context.setDefaultTimeout(DEADLINE_MS);
    await this.context.exposeFunction("mockPush", (verb, key) => this.#mockPush(verb, key));
    await this.context.exposeFunction("noteClick", (taken) => this.#clicks.push(taken));
    await this.context.addInitScript(PUSH_STUB);
    this.page = this.context.pages()[0];
    this.page.on("pageerror", (error) => this.errors.push(error));
  }

  switchOff() {
    return this.context.close();
  }

  async open(link) {
    // A link that differs only in its fragment would not load the page anew.
    await this.page.goto("about:blank");
    await this.page.goto(link);
  }

  async pair(link) {
    await this.open(link);
    await this.tap("Pair");
    await this.button("Pair").waitFor({ state: "detached" });
  }

  text() {
    return this.page.locator("body").innerText();
  }

  /** Waits until `probe` likes the page's visible text. */
  watch(what, probe) {
    return until(what, async () => probe(await this.text()), { seen: () => this.text() });
  }

  shows(wanted) {
    return this.watch(`the phone shows ${wanted}`, (text) => has(text, wanted));
  }

  stopsShowing(unwanted) {
    return this.watch(`the phone stops showing ${unwanted}`, (text) => !has(text, unwanted));
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  hasNoButton(name) {
    return this.watch(`no ${name} button is left`, async () => (await this.button(name).count()) === 0);
  }

  async tap(name, within = this.page) {
    await this.press(this.button(name, within)).catch(async (cause) => {
      throw new Error(`cannot tap ${name} on:\n${await this.text()}`, { cause });
    });
  }

  /** Taps a button or a toggle as a person would: past a toast, after a look, and again if it refuses. */
  async press(control) {
    for (;;) {
      await control.evaluate((element) => {
        element.scrollIntoView({ block: "nearest" });
        const { x, y, width, height } = element.getBoundingClientRect();
        document
          .elementFromPoint(x + width / 2, y + height / 2)
          ?.closest(".toast p")
          ?.click();
        return new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
      });
      await until("the control takes taps", () => control.isEnabled());
      this.#clicks = [];
      await this.page.evaluate(NOTE_CLICK);
      await control.tap();
      await until("the tap arrives", () => this.#clicks.length > 0);
      if (this.#clicks[0]) return;
    }
  }

  /** The card of the request that shows `text`. */
  card(text) {
    return this.page.getByRole("article").filter({ hasText: text }).last();
  }

  allow(text) {
    return this.tap("Allow", this.card(text));
  }

  async deny(text, reason) {
    const card = this.card(text);
    if (reason) await card.getByRole("textbox").fill(reason);
    await this.tap("Deny", card);
  }

  /** Hands the next push to the service worker, as the browser would, and gives the notifications then shown. */
  async receivePush() {
    const { text } = await this.subscription.next();
    const cdp = await this.context.newCDPSession(this.page);
    const registrations = [];
    cdp.on("ServiceWorker.workerRegistrationUpdated", (event) => registrations.push(...event.registrations));
    await cdp.send("ServiceWorker.enable");
    const { registrationId, scopeURL } = await until(
      "a service worker is registered",
      () => registrations[0],
    );
    // Chromium forgets a notification if it is asked for its list while that one is on its way to the screen.
    const [service, events] = ["notifications", []];
    await cdp.send("BackgroundService.clearEvents", { service });
    await cdp.send("BackgroundService.setRecording", { service, shouldRecord: true });
    cdp.on("BackgroundService.backgroundServiceEventReceived", (event) =>
      events.push(event.backgroundServiceEvent),
    );
    await cdp.send("BackgroundService.startObserving", { service });
    const [before, start] = [JSON.stringify(await this.notifications()), Date.now() / 1000];
    await cdp.send("ServiceWorker.deliverPushMessage", {
      origin: new URL(scopeURL).origin,
      registrationId,
      data: text,
    });
    await until("a notification is displayed", () =>
      events.some(({ eventName, timestamp }) => eventName === "Notification displayed" && timestamp >= start),
    );
    await cdp.detach();
    return until("a notification shows", async () => {
      const shown = await this.notifications();
      return shown.length > 0 && JSON.stringify(shown) !== before && shown;
    });
  }

  /** No test can press a real notification, so this gives the worker the event that the browser would. */
  pressNotification(tag, action = "") {
    return this.context.serviceWorkers()[0].evaluate(`registration.getNotifications({ tag: "${tag}" })
      .then(([notification]) => new Promise((resolve) => {
        const event = new NotificationEvent("notificationclick", { notification, action: "${action}" });
        event.waitUntil = (work) => work.then(resolve, resolve);
        dispatchEvent(event);
      }))`);
  }

  notifications() {
    return this.page.evaluate(`navigator.serviceWorker.ready
      .then((registration) => registration.getNotifications())
      .then((all) => all.map(({ title, body, tag, data }) => ({ title, body, tag, data })))`);
  }

  #mockPush(verb, key) {
    if (verb === "subscribe")
      this.subscription ??= this.#push.subscribe(Buffer.from(key).toString("base64url"));
    if (verb === "unsubscribe") this.subscription = undefined;
    if (!this.subscription) return null;
    const { endpoint, keys, serverKey } = this.subscription;
    return { endpoint, keys, serverKey };
  }
}
