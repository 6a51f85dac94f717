// Roles and grants, in words.
import type { Grant, Role } from "../wire/index.ts";

export const ROLES: Record<Role, [string, string]> = {
  owner: ["Owner", "Answers, invites and removes."],
  approver: ["Approver", "Sees everything and answers."],
  viewer: ["Viewer", "Sees everything, answers nothing."],
};

export function grantWords(grant: Grant): string {
  if (grant.type === "device") return ROLES[grant.role][0] + (grant.steer ? ", can steer" : "");
  return grant.type === "host" ? "One host" : `Up to ${grant.cap} sandboxes`;
}
