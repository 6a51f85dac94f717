// Pairing. Opening a link spends nothing; tapping Pair does.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { visible } from "../model/visible.ts";
import { Button, Note, Problem } from "../parts/controls.tsx";
import { Field, Form, Sheet } from "../parts/forms.tsx";
import { useModule, useTask } from "../parts/hooks.ts";
import { Icon } from "../parts/icon.tsx";
import { LonePage } from "../parts/lone-page.tsx";
import { platform } from "../shell/browser.ts";
import { isInstalled } from "../shell/install.ts";
import { home, openedLink } from "../shell/route.ts";
import { paired } from "../shell/state.ts";
import { defaultName, enter, isIos, MAX_NAME_CHARS } from "./joining.ts";
import type { Standing } from "./standing.ts";
import "../shell/later-styles.ts";

const loadEnrol = () => import("../client/enrol.ts");
const loadStanding = () => import("./standing.ts");
const loadRecover = () => import("./recover.tsx");
const loadScanner = () => import("./scanner.tsx");

/** Safari's storage is not the installed app's, so a link spent in a tab is spent on the wrong keys. */
const mustInstall = isIos && !isInstalled.peek();

export function Insecure(): JSX.Element {
  return (
    <LonePage title="Beckon needs HTTPS">
      <p class="lead">
        Browsers keep keys and show notifications only on a secure origin, and {location.origin} is not one.
        Your link was not used.
      </p>
      <p class="lead">
        Serve the relay over HTTPS, such as with <code>tailscale funnel</code>, or open it as{" "}
        <code>localhost</code> on its own machine.
      </p>
    </LonePage>
  );
}

export function Screen(): JSX.Element {
  const [screen, setScreen] = useState<"install" | "pair" | "recover">(mustInstall ? "install" : "pair");
  if (screen === "install") return <Install onSkip={() => setScreen("pair")} />;
  if (screen === "recover") return <Recover onBack={() => setScreen("pair")} />;
  return <Pair key={openedLink.value} onRecover={() => setScreen("recover")} />;
}

/** What is known of a link. Asking its relay spends nothing. */
function useStanding(link: string): Standing {
  const [known, setKnown] = useState<Standing & { link?: string }>({});
  useEffect(() => {
    let isCurrent = true;
    const note = (standing: Standing) => isCurrent && setKnown({ ...standing, link });
    if (link) loadStanding().then(({ follow }) => follow(link, note), console.warn);
    return () => {
      isCurrent = false;
    };
  }, [link]);
  return known.link === link ? known : {};
}

function Pair({ onRecover }: { onRecover(): void }): JSX.Element {
  const [pasted, setPasted] = useState("");
  const [name, setName] = useState(defaultName);
  const [scanning, setScanning] = useState(false);
  const task = useTask();
  useEffect(() => void loadEnrol().catch(() => {}), []);
  const link = pasted || openedLink.value || "";
  const pair = () =>
    task.run(async () => enter(await (await enrolment()).pair(platform, link, name.trim() || defaultName())));
  const { relay, role, problem } = useStanding(link);
  const scanned = (text: string) => {
    setPasted(text);
    setScanning(false);
  };
  return (
    <LonePage title={openedLink.value ? "Pair this device" : "Welcome to Beckon"}>
      <p class="lead">
        {relay ? (
          <>
            This joins the fleet at <b>{visible(relay)}</b>. The device's keys never leave it.
          </>
        ) : (
          <>
            See which coding agent needs you, and answer it. Start with the link from{" "}
            <code>agent-bridge setup</code>, or from an owner.
          </>
        )}
      </p>
      {paired.value && (
        <Note tone="warn">This device is already paired. Pairing again replaces its keys and its fleet.</Note>
      )}
      <Form onSubmit={pair}>
        {(!openedLink.value || problem || task.error || pasted) && (
          <>
            <Field
              label="Link"
              literal
              placeholder="https://…/#beckon-device.…"
              value={pasted}
              onInput={setPasted}
            />
            <Button onClick={() => setScanning(true)}>
              <Icon name="scan" /> Scan a QR code
            </Button>
          </>
        )}
        <Field label="Name of this device" maxLength={MAX_NAME_CHARS} value={name} onInput={setName} />
        {role && !task.error && (
          <Note icon="members">
            <b>Role: {role[0]}.</b> {role[1]}
          </Note>
        )}
        <Problem text={task.error ?? problem} />
        <Button submit kind="primary" disabled={task.busy}>
          Pair
        </Button>
      </Form>
      {scanning && (
        <Sheet title="Scan the link's QR code" onClose={() => setScanning(false)}>
          <Scan onLink={scanned} />
        </Sheet>
      )}
      {paired.value ? (
        <Button kind="quiet" onClick={() => (openedLink.value = undefined)}>
          Keep things as they are
        </Button>
      ) : (
        <Button kind="quiet" onClick={onRecover}>
          Use the recovery key
        </Button>
      )}
    </LonePage>
  );
}

const enrolment = () =>
  loadEnrol().catch(() => {
    throw new Error(`cannot reach the relay at ${home()}; check your connection, and open the link again`);
  });

function Scan({ onLink }: { onLink(link: string): void }): JSX.Element {
  const module = useModule(loadScanner);
  if (module) return <module.Scanner onLink={onLink} />;
  return module === null ? (
    <Problem text="The scanner did not load. Paste the link instead." />
  ) : (
    <div class="scanner" />
  );
}

function Recover({ onBack }: { onBack(): void }): JSX.Element | null {
  const module = useModule(loadRecover);
  if (module) return <module.Recover onBack={onBack} />;
  return module === null ? (
    <Problem text="This screen did not load. Check your connection, and reload." />
  ) : null;
}

function Install({ onSkip }: { onSkip(): void }): JSX.Element {
  const link = openedLink.value;
  const [copied, setCopied] = useState(false);
  const task = useTask();
  const copy = () => task.run(() => navigator.clipboard.writeText(link ?? "").then(() => setCopied(true)));
  const { role, problem, isDead } = useStanding(link ?? "");
  if (isDead) {
    return (
      <LonePage title="This link cannot pair">
        <Problem text={problem} />
        <p class="lead">
          If you have already paired with it, open Beckon from the Home Screen. Otherwise, open a good link
          here.
        </p>
        <Button kind="quiet" onClick={() => (openedLink.value = undefined)}>
          Go on without it
        </Button>
      </LonePage>
    );
  }
  return (
    <LonePage title="Install Beckon first">
      <p class="lead">
        On iOS, only an installed app gets notifications. {role && "Your link has not been used."}
      </p>
      <Problem text={problem && `Your link could not be checked. ${problem}`} />
      <ol class="steps panel">
        {link && (
          <li>
            <Button kind="primary" onClick={copy}>
              {copied ? "Copied" : "Copy the link"}
            </Button>
          </li>
        )}
        <li>
          <span>
            Tap <Icon name="share" /> <b>Share</b>, then <b>Add to Home Screen</b>.
          </span>
        </li>
        <li>
          <span>Open Beckon from the Home Screen, and paste the link or scan its QR code there.</span>
        </li>
      </ol>
      <Problem text={task.error} />
      <Button kind="quiet" onClick={onSkip}>
        Use this tab, with no notifications
      </Button>
    </LonePage>
  );
}
