// Starting a run: a launcher that a host has declared, and a prompt.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { launchersOf } from "../client/reading.ts";
import { maySteer } from "../client/roster.ts";
import { explain } from "../client/trouble.ts";
import { visible } from "../model/visible.ts";
import { Button, Note, Option, Problem, TextBox, withCode } from "../parts/controls.tsx";
import { Form } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon } from "../parts/icon.tsx";
import { draftOf, keepDraft } from "../shell/drafts.ts";
import { grantOn } from "../shell/scope.ts";
import { device, memberName } from "../shell/state.ts";
import { type Launcher, type MemberId, NO_RUN } from "../wire/index.ts";
import { order } from "../work/asking.ts";
import { launched } from "../work/launching.ts";

/** Each is asked, so a fleet of sandboxes must not all be. Hosts of the roster's own come first. */
const MAX_HOSTS = 50;
const DRAFT = "start";
const LAST_LAUNCHER = "start/launcher";

type Offers = Record<MemberId, Launcher[] | string | undefined>;

function useOffers(): [MemberId[], Offers] {
  const { fleet, status } = device();
  const online = [...fleet.hosts.values()].filter(({ view }) => view.online);
  const hosts = online
    .sort((a, b) => Number(!!a.invite) - Number(!!b.invite) || a.name.localeCompare(b.name))
    .slice(0, MAX_HOSTS)
    .map(({ id }) => id)
    .filter((host) => grantOn({ host }));
  const [offers, setOffers] = useState<Offers>({});
  useEffect(() => {
    if (status !== "live") return;
    for (const host of hosts) {
      launchersOf(device(), host)
        .then(({ launchers }) => launchers, explain)
        .then((offer) => setOffers((known) => ({ ...known, [host]: offer })));
    }
  }, [status, hosts.join()]);
  return [hosts, offers];
}

export function Screen(): JSX.Element {
  return (
    <div class="page">
      <a class="button quiet back" href="#/">
        <Icon name="back" /> Fleet
      </a>
      <h1>Start a run</h1>
      {maySteer(device().grant) ? (
        <Start />
      ) : (
        <Note>This device may not start runs. An owner can allow that: Members, Manage, Can steer.</Note>
      )}
    </div>
  );
}

function Start(): JSX.Element {
  const [hosts, offers] = useOffers();
  const [wantsWorktree, setWantsWorktree] = useState(false);
  const task = useTask();
  const choices = hosts.flatMap((host) => {
    const offer = offers[host];
    return Array.isArray(offer)
      ? offer.map((launcher) => ({ host, launcher, key: `${host}/${launcher.name}` }))
      : [];
  });
  const isAsking = device().status === "connecting" || hosts.some((host) => offers[host] === undefined);
  // With several, nothing is picked that the person has not picked before.
  const only = choices.length === 1 && !isAsking ? choices[0] : undefined;
  const picked = choices.find(({ key }) => key === draftOf(LAST_LAUNCHER)) ?? only;
  const prompt = draftOf(DRAFT);
  const start = async () => {
    if (!picked) return;
    const { host, launcher } = picked;
    const { nonce } = await launchersOf(device(), host);
    const worktree = wantsWorktree && launcher.has_git;
    await order({ host, id: NO_RUN }, { type: "start", nonce, launcher: launcher.name, prompt, worktree });
    keepDraft(DRAFT, "");
    location.replace(`#/run/${(await launched(host, nonce)).key}`);
  };
  const lacking = (!picked && "Pick where it runs.") || (!prompt.trim() && "Write its first prompt.");
  return (
    <Form onSubmit={() => !lacking && task.run(start)}>
      {choices.length > 0 && (
        <>
          <fieldset class="question" aria-label="Launcher">
            {choices.map(({ host, launcher, key }) => (
              <Option
                key={key}
                group="launcher"
                label={visible(launcher.name)}
                hint={visible(`${launcher.agent} on ${memberName(host)} · ${launcher.folder}`)}
                checked={key === picked?.key}
                onChange={() => keepDraft(LAST_LAUNCHER, key)}
              />
            ))}
          </fieldset>
          <div class="first-prompt">
            <TextBox
              label="First prompt"
              placeholder="What should it do?"
              value={prompt}
              onInput={(text) => keepDraft(DRAFT, text)}
            />
          </div>
          {picked?.launcher.has_git && (
            <Option
              label="In a new git worktree"
              hint="On a branch of its own, so that it disturbs no other work"
              checked={wantsWorktree}
              onChange={setWantsWorktree}
            />
          )}
          <Problem text={task.error} />
          <Button submit kind="primary" disabled={task.busy || lacking}>
            {task.busy ? "Starting…" : "Start"}
          </Button>
        </>
      )}
      {choices.length === 0 && (isAsking ? <p class="empty">Asking the hosts…</p> : <NoLaunchers />)}
      {hosts.map((host) => {
        const offer = offers[host];
        return (
          typeof offer === "string" && (
            <p key={host} class="caption">
              {memberName(host)}: {withCode(offer)}
            </p>
          )
        );
      })}
    </Form>
  );
}

function NoLaunchers(): JSX.Element {
  return (
    <div class="panel padded stack">
      <p>No host in contact offers anything to start. In a project's folder on a host, run:</p>
      <pre class="exact">{"agent-bridge steer on\nagent-bridge launcher add claude"}</pre>
    </div>
  );
}
