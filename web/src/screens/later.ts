// The first screen's parts that need more code than its first load has room for.
import { useModule } from "../parts/hooks.ts";

const load = () => import("./fleet-extras.tsx");

export const useLater = (): Awaited<ReturnType<typeof load>> | undefined | null => useModule(load);
