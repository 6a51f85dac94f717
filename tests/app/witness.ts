// A second pair of eyes in the page. It knows nothing of how the app guards its buttons: it films where every
// card's Allow and Deny are, and notes for each press what had been under it and what the app then said.

/** Kept as text, since it runs in the page. */
export const WITNESS = `{
  /** No person reacts sooner. It is well under the app's own wait, so that a slow frame fails nothing. */
  const REACTION_MS = 200;
  const SLACK_PX = 9;
  const film = [];
  const witness = (globalThis.witness = { presses: [] });

  const describe = (button) => {
    const card = button.closest("article");
    const { x, y, width, height } = button.getBoundingClientRect();
    return {
      request: card.id.split("/").at(-1),
      choice: button.dataset.key === "a" ? "allow" : "deny",
      text: card.querySelector(".command").textContent,
      inSight: button.contains(document.elementFromPoint(x + width / 2, y + height / 2)),
      ...{ x: x + width / 2, y: y + height / 2, width, height },
    };
  };
  const shoot = () => {
    film.push({ at: performance.now(), buttons: [...document.querySelectorAll("article [data-key]")].map(describe) });
    return film.at(-1).buttons;
  };
  const roll = () => requestAnimationFrame(() => shoot() && roll());
  roll();
  new MutationObserver(shoot).observe(document.body, { subtree: true, childList: true, characterData: true });

  const isSame = (a, b) => a.request === b.request && a.choice === b.choice && a.text === b.text;
  const covers = (button, { x, y }) =>
    Math.abs(x - button.x) <= button.width / 2 + SLACK_PX && Math.abs(y - button.y) <= button.height / 2 + SLACK_PX;
  const since = (at, holds) => {
    const first = film.findLastIndex((frame) => frame.at <= at);
    return first >= 0 && film.slice(first).every(({ buttons }) => buttons.some(holds));
  };

  witness.inSight = () => shoot().filter((button) => button.inSight);
  witness.under = (point) => witness.inSight().find((button) => covers(button, point));
  witness.stillFor = (ms) =>
    witness.inSight().filter((button) =>
      since(performance.now() - ms, (then) => isSame(then, button) && then.inSight && Math.abs(then.y - button.y) < 1));

  const note = (button, { at, point }) => {
    shoot();
    const seen = describe(button);
    const card = button.closest("article");
    const steady = since(at - REACTION_MS, (then) => isSame(then, seen) && (!point || covers(then, point)));
    setTimeout(() => {
      const sent = /Sent, unconfirmed|by this device/.test(card.innerText);
      witness.presses.push({ ...seen, steady, sent, refused: /Not taken/.test(card.innerText) });
    });
  };
  let down;
  addEventListener("pointerdown", (event) => {
    down = { at: event.timeStamp, point: { x: event.clientX, y: event.clientY } };
  }, true);
  addEventListener("click", ({ target, isTrusted }) => {
    if (!isTrusted) return;
    if (target.matches("article [data-key]")) note(target, down);
    else witness.presses.push({});
  }, true);
  addEventListener("keydown", ({ key, ctrlKey, target, timeStamp }) => {
    if (key !== "Enter" || !ctrlKey) return;
    const button = target.closest("article")?.querySelector("[data-key=a]");
    if (button) note(button, { at: timeStamp });
    else witness.presses.push({});
  }, true);

  // A tap that strays onto a link or a field would end the game.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("main :is(a, textarea, input, .links), header { pointer-events: none }");
  document.adoptedStyleSheets = [sheet];
}`;
