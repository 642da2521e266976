// JSON whose numbers stay as they were written, in browsers that have `JSON.rawJSON`.

export const isRawNumber = (value) => JSON.isRawJSON?.(value) ?? false;

export const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isRawNumber(value);

/** Parse, keeping as text the numbers that JavaScript would change, such as 1.0 and 2**60 + 1. */
export const parseExact = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && source && source !== String(value) ? JSON.rawJSON(source) : value,
  );

/** Parse what someone typed into the field called `name`. */
export function parseTyped(text, name) {
  try {
    return parseExact(text);
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${error.message}`);
  }
}

export const pretty = (value) => JSON.stringify(value, null, 2);

/** A stored value, which the server marks with its Python types, as the nearest JSON. */
export function asJson(value) {
  if (Array.isArray(value)) return value.map(asJson);
  if (!isRecord(value)) return value;
  const { __type__: type, __class__, ...fields } = value;
  if (type && value.items) return value.items.map(asJson);
  if (type && !value.entries) {
    const isNumber = ["int", "float"].includes(type) && /\d$/.test(value.text);
    return isNumber ? parseExact(value.text) : (value.json ?? value.text);
  }
  const name = (key) => (typeof key === "string" ? key : JSON.stringify(asJson(key)));
  const entries = type ? value.entries : Object.entries(fields);
  return Object.fromEntries(entries.map(([key, item]) => [name(key), asJson(item)]));
}
