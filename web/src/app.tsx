// The frame around every screen. All but the first are loaded on demand.
import { computed } from "@preact/signals";
import type { JSX } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { codeOf, explain } from "./client/trouble.ts";
import { Button, Problem } from "./parts/controls.tsx";
import { useModule, useTask } from "./parts/hooks.ts";
import { Icon, Shape } from "./parts/icon.tsx";
import { LonePage } from "./parts/lone-page.tsx";
import { FleetScreen } from "./screens/fleet.tsx";
import { Warnings } from "./screens/warnings.tsx";
import { go, openedLink, route } from "./shell/route.ts";
import { outlook, totals } from "./shell/scope.ts";
import { device, paired, toast } from "./shell/state.ts";

type Loader = () => Promise<{ Screen(): JSX.Element }>;

const SCREENS = new Map<string, Loader>([
  ["run", () => import("./screens/run.tsx")],
  ["start", () => import("./screens/start.tsx")],
  ["approvals", () => import("./screens/approvals.tsx")],
  ["history", () => import("./screens/history.tsx")],
  ["members", () => import("./screens/members.tsx")],
  ["settings", () => import("./screens/settings.tsx")],
]);

const loadWelcome: Loader = () => import("./screens/welcome.tsx");

const TABS = [
  ["fleet", "Fleet"],
  ["history", "History"],
  ["members", "Members"],
  ["settings", "Settings"],
] as const;

export function App(): JSX.Element {
  const [error] = useErrorBoundary();
  if (error) return <Broken error={error} />;
  if (!paired.value || openedLink.value) return <Lazy load={loadWelcome} />;
  return removed.value ? <Removed /> : <Frame />;
}

const removed = computed(() => device().status === "removed");

function Removed(): JSX.Element {
  const startOver = async () => (await import("./shell/forget.ts")).forget(device());
  const task = useTask();
  return (
    <LonePage title="This device was removed">
      <p class="lead">
        An owner or the recovery key signed its removal, so it sees nothing new and can answer nothing. To
        pair it again, ask an owner for a new link.
      </p>
      <Problem text={task.error} />
      <Button kind="primary" disabled={task.busy} onClick={() => task.run(startOver)}>
        Start over
      </Button>
    </LonePage>
  );
}

export function Broken({ error, onReset }: { error: unknown; onReset?(): void }): JSX.Element {
  const [isAsking, setAsking] = useState(false);
  // Keys that are only locked come back, so erasing them takes a second tap.
  const isLocked = codeOf(error) === "locked" && !isAsking;
  return (
    <LonePage title="Beckon cannot go on">
      <Problem text={explain(error)} />
      <Button kind="primary" onClick={() => location.reload()}>
        Reload
      </Button>
      {isLocked && (
        <Button kind="quiet" onClick={() => setAsking(true)}>
          It is unlocked, and reloading does not help
        </Button>
      )}
      {onReset && !isLocked && (
        <Button kind="danger" onClick={onReset}>
          Erase this device's keys and start over
        </Button>
      )}
    </LonePage>
  );
}

function Frame(): JSX.Element {
  const [name = ""] = route.value;
  const load = SCREENS.get(name);
  const tab = TABS.some(([id]) => id === name) ? name : "fleet";
  const main = useRef<HTMLElement>(null);
  const place = load ? route.value.join("/") : "";
  const fleetScroll = useRef(0);
  const left = useRef("");
  useLayoutEffect(() => {
    scrollTo(0, place ? 0 : fleetScroll.current);
    const rows = place ? [] : [...document.querySelectorAll<HTMLAnchorElement>("a.run")];
    (rows.find(({ hash }) => hash === `#/${left.current}`) ?? main.current)?.focus({ preventScroll: true });
    left.current = place;
    const note = () => {
      if (!place && document.querySelector(".fleet")) fleetScroll.current = scrollY;
    };
    addEventListener("scroll", note);
    return () => removeEventListener("scroll", note);
  }, [place]);
  const toQueue = () => {
    fleetScroll.current = 0;
    if (place) go("");
    else scrollTo(0, 0);
  };
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="icons/icon.svg" alt="" width="28" height="28" />
          Beckon
        </a>
        <nav aria-label="Screens">
          {TABS.map(([id, label]) => (
            <a
              key={id}
              href={id === "fleet" ? "#/" : `#/${id}`}
              aria-current={id === tab ? "page" : undefined}
              onClick={id === "fleet" && !place ? toQueue : undefined}
            >
              <Icon name={id} />
              {label}
            </a>
          ))}
        </nav>
        <Pulse onWaiting={toQueue} />
      </header>
      <main ref={main} tabIndex={-1}>
        <Warnings />
        {load ? <Lazy key={name} load={load} /> : <FleetScreen />}
      </main>
      <Toast />
    </>
  );
}

function Lazy({ load }: { load: Loader }): JSX.Element | null {
  const module = useModule(load);
  if (module) return <module.Screen />;
  return module === null ? (
    <Problem text="This screen did not load. Check your connection, and reload." />
  ) : null;
}

function Pulse({ onWaiting }: { onWaiting(): void }): JSX.Element {
  const { status } = device();
  const { waiting, working } = totals.value;
  const failed = outlook.value.failed.length;
  const live = status === "live";
  return (
    <p class="pulse">
      <span role="status">
        {!live && (
          <span class="tag">
            <Shape look="away" />
            {status === "connecting" ? "Connecting" : "Offline"}
          </span>
        )}
        {live && waiting > 0 && (
          <button type="button" onClick={onWaiting}>
            <span class="tag warn">
              <Shape look="blocked" />
              {waiting} waiting
            </span>
          </button>
        )}
      </span>
      {live && failed > 0 && (
        <span class="tag bad">
          <Shape look="failed" />
          {failed} failed
        </span>
      )}
      {live && working > 0 && (
        <span class="tag info">
          <Shape look="working" />
          {working} working
        </span>
      )}
    </p>
  );
}

const Toast = (): JSX.Element => (
  <div class="toast" role="status">
    {/* biome-ignore lint/a11y/useKeyWithClickEvents: it goes by itself, and is only ever in the way of a finger */}
    {toast.value && <p onClick={() => (toast.value = undefined)}>{toast.value.text}</p>}
  </div>
);
