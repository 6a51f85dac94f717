// One run in a list.
import { Component, createRef, type JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { backgroundWords, doing, isCleared, isMuted, lookOf, nameOf, stateWord } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { device, MANY_RUNS, wishes } from "../shell/state.ts";
import { Icon, Shape } from "./icon.tsx";
import { Age } from "./text.tsx";

interface Props {
  run: Run;
  host: string;
  muted: boolean;
  /** When its host went out of contact. */
  awaySince?: number;
  /** What the list's own heading already says. */
  omit?: "project" | "host";
}

/** About a screen of rows. */
const SLICE = 10;

/** A class, for its `shouldComponentUpdate`: of a thousand rows, only those that changed are drawn. */
class RunRow extends Component<Props> {
  shouldComponentUpdate(next: Props): boolean {
    return (["run", "host", "muted", "awaySince", "omit"] as const).some(
      (name) => next[name] !== this.props[name],
    );
  }

  render({ run, host, muted, awaySince, omit }: Props): JSX.Element {
    const { card, envelope } = run;
    const [look, detail, background] = [lookOf(run), doing(run), backgroundWords(run)];
    const mode = card.mode !== "default" && card.mode;
    const where = [
      omit !== "project" && card.project,
      card.branch,
      omit !== "host" && host,
      mode,
      envelope.parent && "child run",
      isCleared(run) && "cleared",
    ];
    return (
      <li>
        <a class="run" href={`#/run/${run.key}`}>
          <Shape look={awaySince === undefined ? look : "away"} />
          <span class="run-name">
            <span>{visible(nameOf(run))}</span>
            {run.note?.locked && (
              <span role="img" aria-label="locked">
                <Icon name="lock" />
              </span>
            )}
            {muted && (
              <span role="img" aria-label="muted">
                <Icon name="muted" />
              </span>
            )}
          </span>
          <Age since={envelope.since} />
          <span class="run-line">
            <b class={awaySince === undefined ? look : ""}>{stateWord(run)}</b>
            {awaySince !== undefined && ` · out of contact since ${moment(awaySince)}`}
            {background && ` · ◔ ${background}`}
            {detail && awaySince === undefined && ` · ${visible(detail)}`}
          </span>
          <span class="run-line faint">{visible(where.filter(Boolean).join(" · "))}</span>
        </a>
      </li>
    );
  }
}

interface ListProps {
  runs: Run[];
  omit?: Props["omit"];
}

export function RunList({ runs, omit }: ListProps): JSX.Element {
  const { fleet, status } = device();
  const slices = Array.from({ length: Math.ceil(runs.length / SLICE) }, (_, at) =>
    runs.slice(at * SLICE, (at + 1) * SLICE),
  );
  return (
    <div class={status === "live" ? "panel rows" : "panel rows past"}>
      {fleet.runs.size > MANY_RUNS ? (
        slices.map((slice, at) => <Slice key={at} runs={slice} omit={omit} />)
      ) : (
        <Rows runs={runs} omit={omit} />
      )}
    </div>
  );
}

/** Rows are all one height, so those far from the screen are only a gap of that size, which no update redraws. */
class Slice extends Component<ListProps, { near?: boolean }> {
  #box = createRef<HTMLDivElement>();
  #observer = new IntersectionObserver((changes) => this.setState({ near: changes.at(-1)?.isIntersecting }), {
    rootMargin: "100% 0px",
  });

  componentDidMount(): void {
    if (this.#box.current) this.#observer.observe(this.#box.current);
  }

  componentWillUnmount(): void {
    this.#observer.disconnect();
  }

  shouldComponentUpdate({ runs }: ListProps, { near }: Slice["state"]): boolean {
    return !!(near || this.state.near) || runs.length !== this.props.runs.length;
  }

  render({ runs, omit }: ListProps, { near }: Slice["state"]): JSX.Element {
    return (
      <div ref={this.#box} class="slice" style={{ "--rows": runs.length }}>
        {near && <Rows runs={runs} omit={omit} />}
      </div>
    );
  }
}

function Rows({ runs, omit }: ListProps): JSX.Element {
  const { fleet } = device();
  return (
    <ul class="rows">
      {runs.map((run) => {
        const view = fleet.hosts.get(run.host)?.view;
        const awaySince = view?.online || run.envelope.state === "done" ? undefined : view?.since;
        const [host, muted] = [fleet.whoIs(run.host), isMuted(run, wishes.value)];
        return <RunRow key={run.key} {...{ run, host, muted, awaySince, omit }} />;
      })}
    </ul>
  );
}
