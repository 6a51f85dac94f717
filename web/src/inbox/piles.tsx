// The queue's cards, with twins and like notices each as one, and dismissed notices out of the way.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { mayAnswer } from "../client/roster.ts";
import { limitOf, type Pile, piles } from "../model/inbox.ts";
import type { Place } from "../model/queue.ts";
import { visible } from "../model/visible.ts";
import { count, moment } from "../model/words.ts";
import { Button } from "../parts/controls.tsx";
import { Icon } from "../parts/icon.tsx";
import { queue } from "../shell/answers.ts";
import { grantOn } from "../shell/scope.ts";
import { changePreferences, complain, prefer, preferences } from "../shell/state.ts";
import { Twins } from "./twins.tsx";

/** The cards that were asked for one by one. */
const apart = signal<string[]>([]);

/** These keys, without those of cards that have gone, and with those of `places`. */
function keysWith(keys: string[], places: Place[]): string[] {
  const open = new Set(queue.peek().cards.map(({ key }) => key));
  return [...keys.filter((key) => open.has(key)), ...places.map(({ key }) => key)];
}

function showApart(places: Place[]): void {
  apart.value = keysWith(apart.value, places);
}

/** What the queue shows, in order. `draw` gives an ordinary card, and `wanted` is the one that a notification led to. */
export function arrange(cards: Place[], draw: (place: Place) => JSX.Element, wanted?: string): JSX.Element[] {
  const { hushed } = preferences.value;
  const shown = cards.filter(({ key }) => key === wanted || !hushed.includes(key));
  const items = piles(shown, ({ run }) => mayAnswer(grantOn(run))).flatMap(({ kind, places }) => {
    if (places.length === 1 || places.some(({ key }) => apart.value.includes(key))) return places.map(draw);
    const key = `pile ${places[0].key}`;
    if (kind === "twins") return [<Twins key={key} places={places} onSplit={() => showApart(places)} />];
    return [<Notices key={key} places={places} />];
  });
  const dismissed = cards.length - shown.length;
  if (dismissed === 0) return items;
  return [
    ...items,
    <div key="dismissed" class="links centred">
      <Button kind="quiet" harmless onClick={() => prefer({ hushed: [] })}>
        Show {count(dismissed, "dismissed notice")}
      </Button>
    </div>,
  ];
}

function Notices({ places }: Pick<Pile, "places">): JSX.Element {
  const [first] = places;
  const until = limitOf(first)?.until;
  const runs = count(new Set(places.map(({ run }) => run.key)).size, "run");
  return (
    <div id={first.key} class="panel notices">
      <button type="button" onClick={() => showApart(places)}>
        <Icon name={limitOf(first) ? "history" : "terminal"} />
        <span>
          {until ? `${runs} paused until ${moment(until)}` : `${runs}: ${visible(first.request.title)}`}
        </span>
      </button>
      <Dismiss places={places} />
    </div>
  );
}

/** Only on this device, and only these: the next notice shows again. */
export function Dismiss({ places }: { places: Place[] }): JSX.Element {
  const keys = places.map(({ key }) => key);
  const hush = () =>
    changePreferences(({ hushed }) => ({ hushed: keysWith(hushed, places) })).catch(complain);
  return (
    <Button kind="quiet" about={keys.join()} onClick={hush}>
      Dismiss
    </Button>
  );
}
