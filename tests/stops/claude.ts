import { bash } from "../harness/model.ts";

export const STOPS = [
  {
    name: "a permission prompt",
    async raise(host) {
      const claude = await host.claude();
      await claude.prompt("Go", bash("touch made"));
      await claude.showsDialog();
      return claude;
    },
    state: "blocked",
    says: "touch made",
    pages: 1,
    resume: (claude) => claude.choose("Yes"),
  },
];
