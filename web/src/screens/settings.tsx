// How this device is paged, what became of its pages, and the device itself.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { isOwner } from "../client/roster.ts";
import { Button, Note, Option, Section } from "../parts/controls.tsx";
import { Facts } from "../parts/facts.tsx";
import { Sheet } from "../parts/forms.tsx";
import { UnreadWishes } from "../parts/saving.tsx";
import { SHORTCUTS } from "../parts/shortcuts.ts";
import { forget } from "../shell/forget.ts";
import { pushing, sendTestPage, turnOffPaging } from "../shell/paging.ts";
import { route } from "../shell/route.ts";
import { complain, device, prefer, preferences, say, wishes } from "../shell/state.ts";
import { audienceWords, isUnreached, Mend, pushingWords } from "./delivery.tsx";
import { InstallAdvice } from "./install.tsx";
import { Mutes } from "./mutes.tsx";
import { Pages } from "./pages.tsx";
import { Wishes } from "./wishes.tsx";
import "../shell/later-styles.ts";

export function Screen(): JSX.Element {
  const self = device();
  const { away } = self;
  const on = pushing.value.state === "on";
  const nobody = audienceWords();
  const test = () =>
    sendTestPage(self).then(() => say("Test page sent. Its fate shows under Recent pages."), complain);
  return (
    <div class="page">
      <h1>Settings</h1>
      {nobody && self.status === "live" && (
        <Note icon="bell" tone="warn">
          <b>{nobody}</b> A block will wait until someone looks.
        </Note>
      )}
      <Section title="Notifications">
        <div class="panel padded stack">
          {away && <p>Notifications can be changed only while connected.</p>}
          {!away && (isUnreached() ? <Note tone="warn">{pushingWords()}</Note> : <p>{pushingWords()}</p>)}
          {!away && <Mend />}
          {on && !away && (
            <div class="choices">
              <Button onClick={() => turnOffPaging(self).catch(complain)}>Turn off</Button>
              <Button onClick={test}>Send a test page</Button>
            </div>
          )}
        </div>
      </Section>
      <InstallAdvice />
      {!away && <UnreadWishes />}
      {wishes.value && <Wishes paging={wishes.value} />}
      {wishes.value && <Mutes paging={wishes.value} />}
      <Pages />
      <Keys />
      <ThisDevice />
    </div>
  );
}

function Keys(): JSX.Element {
  const wanted = route.value[1] === "keys";
  useEffect(() => {
    if (wanted) document.getElementById("keys")?.scrollIntoView();
  }, [wanted]);
  return (
    <div id="keys" class={wanted ? "" : "with-keyboard"}>
      <Section title="Keyboard">
        <div class="panel rows">
          <Option
            toggle
            label="Shortcuts"
            checked={preferences.value.shortcuts}
            onChange={(shortcuts) => prefer({ shortcuts })}
          />
          <dl class="padded facts">
            {SHORTCUTS.map(([keys, what]) => (
              <div key={keys}>
                <dt>{what}</dt>
                <dd>
                  <kbd>{keys}</kbd>
                </dd>
              </div>
            ))}
          </dl>
        </div>
      </Section>
    </div>
  );
}

function ThisDevice(): JSX.Element {
  const self = device();
  const [asking, setAsking] = useState(false);
  const { roster } = self.fleet;
  const owners = [...roster.joined.keys()].filter((id) => isOwner(roster.member(id)?.grant));
  const isLastOwner = owners.length === 1 && owners[0] === self.id;
  const facts = {
    Name: self.fleet.nameOf(self.id),
    Id: self.id.slice(0, 8),
    Relay: self.api.relay,
    Connection: self.status !== "live" ? "None" : self.connection.polling ? "Long polling" : "WebSocket",
  };
  return (
    <Section title="This device">
      <div class="stack">
        <Facts facts={facts} panel />
        <Button kind="danger" onClick={() => setAsking(true)}>
          Forget this device
        </Button>
      </div>
      {asking && (
        <Sheet title="Forget this device?" onClose={() => setAsking(false)}>
          <p>
            Its keys are erased, and it needs a new link to come back. It stays under Members until an owner
            removes it.
          </p>
          {isLastOwner && (
            <Note tone="warn">
              <b>This is the fleet's last owner device.</b> Without it, nobody can invite or remove anyone,
              except with the recovery key. Make another device an owner first, or be sure that you have that
              key.
            </Note>
          )}
          <Button kind="danger" onClick={() => forget(self).catch(complain)}>
            Yes, erase its keys
          </Button>
          <Button onClick={() => setAsking(false)}>Keep them</Button>
        </Sheet>
      )}
    </Section>
  );
}
