// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.
// A signature proves who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";

type Shape<T> = v.GenericSchema<unknown, T>;

/** Something that is signed or sealed. */
export interface Kind<T> {
  purpose: string;
  parse(value: unknown): T;
}

export const parser = <T>(shape: Shape<T>) => (value: unknown): T => v.parse(shape, value);
export const kind = <T>(name: string, shape: Shape<T>): Kind<T> => ({ purpose: `beckon.v1.${name}`, parse: parser(shape) });
const whole = (least: number, most: number) =>
  v.custom<number>((n) => Number.isInteger(n) && (n as number) >= least && (n as number) <= most);
export const [uint32, uint64, int32] = [whole(0, 2 ** 32 - 1), whole(0, 2 ** 64), whole(-(2 ** 31), 2 ** 31 - 1)];
export const string = v.custom<string>((value) => typeof value === "string");
export const boolean = v.custom<boolean>((value) => typeof value === "boolean");
const isId = (value: unknown): boolean => typeof value === "string" && /^(?!\.)[\w.-]{1,64}$/.test(value);
export const id = v.custom<string>(isId);
/** Valibot's own `record` would drop a key such as `constructor`. */
export const stringsById = v.custom<{ [id: string]: string }>(
  (map) => map instanceof Object && !Array.isArray(map) && Object.entries(map).every(([key, value]) => isId(key) && typeof value === "string"),
);
export const maybe = <T>(shape: Shape<T>) => v.nullish(shape, null) as Shape<T | null>;
/** For a field that is left out where it has no value. */
export const absent = <T>(shape: Shape<T>) => v.pipe(v.nullish(shape), v.transform((value) => value ?? undefined));
export const object = <Fields extends v.ObjectEntries>(fields: Fields) => v.object(fields);
export const variant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.object({ type: v.picklist([tag]), ...fields });
export const strictVariant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.strictObject({ type: v.picklist([tag]), ...fields });
