// The real Firefox, by WebDriver BiDi, and the real WebKitGTK, by WebDriver, behind the few verbs that a story needs.
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { WebSocket } from "ws";
import { findProgram, Process } from "./process.ts";
import { freePort } from "./scope.ts";
import { has, until } from "./wait.ts";

const SIZE = { width: 500, height: 900 };

class Browser {
  text() {
    return this.evaluate("document.body?.innerText ?? ''");
  }

  shows(wanted) {
    return until(`${this.name} shows ${wanted}`, async () => has(await this.text(), wanted), {
      seen: () => this.text(),
    });
  }

  /** Clicks the control with these words with a real pointer, and again if the app found that too hasty. */
  async tap(words) {
    const place = `(() => {
      const control = [...document.querySelectorAll("button, a, summary")].find((one) => one.innerText.trim().startsWith(${JSON.stringify(words)}));
      if (!control || control.disabled || control.ariaDisabled === "true") return null;
      control.scrollIntoView({ block: "center" });
      window.wasTaken = false;
      control.addEventListener("click", () => (window.wasTaken = true), { once: true });
      const { x, y, width, height } = control.getBoundingClientRect();
      return { x: Math.round(x + width / 2), y: Math.round(y + height / 2) };
    })()`;
    const click = async () => {
      const at = await this.evaluate(place);
      if (!at) return false;
      const actions = [
        { type: "pointerMove", ...at },
        { type: "pointerDown", button: 0 },
        { type: "pointerUp", button: 0 },
      ];
      await this.perform([{ type: "pointer", id: "mouse", actions }]);
      return this.evaluate("window.wasTaken !== false");
    };
    await until(`${this.name} takes a tap on ${words}`, click, { seen: () => this.text() });
  }

  async shoot(name) {
    if (process.env.BECKON_SHOTS)
      writeFileSync(
        join(process.env.BECKON_SHOTS, `${this.name}-${name}.png`),
        await this.picture(),
        "base64",
      );
  }
}

export class Firefox extends Browser {
  name = "Firefox";
  #socket;
  #context;
  #replies = new Map();
  #serial = 0;

  /** `pushServer` takes the place of Mozilla's. */
  static async start(scope, { pushServer, proxyPort }) {
    const profile = scope.directory();
    const settings = {
      "dom.push.serverURL": pushServer,
      "dom.push.testing.allowInsecureServerURL": true,
      "dom.push.connection.enabled": true,
      "remote.prefs.recommended": false,
      "notification.prompt.testing": true,
      "permissions.default.desktop-notification": 1,
      "alerts.useSystemBackend": false,
      "browser.shell.checkDefaultBrowser": false,
      "browser.aboutwelcome.enabled": false,
      "termsofuse.bypassNotification": true,
      "datareporting.policy.dataSubmissionEnabled": false,
      "network.manage-offline-status": false,
      // Whatever is not for loopback goes to a proxy that refuses it, so that nothing leaves the machine.
      "network.proxy.type": 1,
      "network.proxy.http": "127.0.0.1",
      "network.proxy.ssl": "127.0.0.1",
      "network.proxy.http_port": proxyPort,
      "network.proxy.ssl_port": proxyPort,
      "network.proxy.failover_direct": false,
      "network.proxy.allow_bypass": false,
      "network.connectivity-service.enabled": false,
      "network.captive-portal-service.enabled": false,
    };
    const lines = Object.entries(settings).map(
      ([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`,
    );
    writeFileSync(join(profile, "user.js"), lines.join(""));
    const command = [
      findProgram(["firefox-esr", "firefox"]),
      "--headless",
      "--no-remote",
      "--profile",
      profile,
      "--remote-debugging-port",
      String(await freePort()),
    ];
    const process = new Process(scope, command, { env: { PATH: "/usr/bin:/bin" } });
    scope.defer(() => process.end());
    const [address] = await process.prints(/ws:\/\/\S+/);

    const firefox = new Firefox();
    firefox.#socket = new WebSocket(`${address}/session`).on("error", () => {});
    firefox.#socket.on("message", (text) => {
      const message = JSON.parse(text);
      firefox.#replies.get(message.id)?.(message);
    });
    await until("Firefox takes commands", () => firefox.#socket.readyState === WebSocket.OPEN);
    await firefox.#call("session.new", { capabilities: {} });
    firefox.#context = (await firefox.#call("browsingContext.create", { type: "tab" })).context;
    await firefox.#call("browsingContext.setViewport", {
      context: firefox.#context,
      viewport: { width: 390, height: 844 },
    });
    return firefox;
  }

  async #call(method, params) {
    const id = ++this.#serial;
    this.#socket.send(JSON.stringify({ id, method, params }));
    const { result, error, message } = await new Promise((resolve) => this.#replies.set(id, resolve));
    if (error) throw new Error(`${method}: ${message}`);
    return result;
  }

  open(url) {
    return this.#call("browsingContext.navigate", { context: this.#context, url, wait: "complete" });
  }

  async evaluate(code) {
    const expression = `Promise.resolve(${code}).then(JSON.stringify)`;
    const { result, exceptionDetails } = await this.#call("script.evaluate", {
      expression,
      target: { context: this.#context },
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.text);
    return JSON.parse(result.value ?? "null");
  }

  perform(actions) {
    return this.#call("input.performActions", { context: this.#context, actions });
  }

  async picture() {
    return (await this.#call("browsingContext.captureScreenshot", { context: this.#context })).data;
  }
}

export class WebKit extends Browser {
  name = "WebKitGTK";
  #session;

  static async start(scope) {
    const screen = new Process(scope, [
      findProgram(["Xvfb"]),
      "-displayfd",
      "1",
      "-screen",
      "0",
      "1000x1100x24",
      "-nolisten",
      "tcp",
    ]);
    scope.defer(() => screen.end());
    const [, display] = await screen.prints(/^(\d+)$/m);
    const port = await freePort();
    const env = {
      DISPLAY: `:${display}`,
      PATH: "/usr/bin:/bin",
      LANG: "C.UTF-8",
      WEBKIT_DISABLE_COMPOSITING_MODE: "1",
      NO_AT_BRIDGE: "1",
    };
    const driver = new Process(scope, [findProgram(["WebKitWebDriver"]), `--port=${port}`], { env });
    const folders = readdirSync("/usr/lib").flatMap((name) =>
      ["4.1", "4.0"].map((api) => `/usr/lib/${name}/webkit2gtk-${api}`),
    );
    const options = { binary: findProgram(["MiniBrowser"], folders), args: ["--automation"] };

    const webkit = new WebKit();
    webkit.#session = `http://127.0.0.1:${port}/session`;
    await until("WebKitWebDriver listens", () => fetch(`http://127.0.0.1:${port}/status`), {
      seen: () => driver.output,
    });
    const { sessionId } = await webkit.#call("POST", "", {
      capabilities: { alwaysMatch: { "webkitgtk:browserOptions": options } },
    });
    webkit.#session += `/${sessionId}`;
    scope.defer(() => webkit.#call("DELETE", ""));
    await webkit.#call("POST", "/window/rect", SIZE).catch(() => {});
    return webkit;
  }

  async #call(method, path, body = undefined) {
    const response = await fetch(this.#session + path, { method, body: JSON.stringify(body) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`${path}: ${value.error} ${value.message}`);
    return value;
  }

  open(url) {
    return this.#call("POST", "/url", { url });
  }

  evaluate(code) {
    return this.#call("POST", "/execute/sync", { script: `return ${code}`, args: [] });
  }

  perform(actions) {
    return this.#call("POST", "/actions", { actions });
  }

  picture() {
    return this.#call("GET", "/screenshot");
  }
}
