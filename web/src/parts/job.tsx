// Links to a run's CI job.
import type { JSX } from "preact";
import { visible } from "../model/visible.ts";
import type { Job, Reference } from "../wire/index.ts";

export function JobLinks({ job }: { job?: Job }): JSX.Element | null {
  if (!job) return null;
  return (
    <>
      <Link to={job.repository} />
      <Link to={job.job} />
      {job.change && <Link to={job.change} />}
    </>
  );
}

/** A host may give any address, so only a web address is a link, and it names its site unless that is a well-known one. */
function Link({ to: { name, url } }: { to: Reference }): JSX.Element | null {
  const site = /^https?:\/\/([\w.:-]+)\//.exec(url)?.[1];
  if (!site) return null;
  return (
    <a class="button quiet" href={url} target="_blank" rel="noreferrer">
      {visible(name)}
      {!["github.com", "gitlab.com"].includes(site) && ` at ${site}`} ↗
    </a>
  );
}
