// JSON whose numbers stay as they were written, in browsers that have `JSON.rawJSON`.

export const isRawNumber = (value) => JSON.isRawJSON?.(value) ?? false;

export const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isRawNumber(value);

/** Parse, keeping as text the numbers that JavaScript would change, such as 1.0 and 2**60 + 1. */
export const parseExact = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && source && source !== String(value) ? JSON.rawJSON(source) : value,
  );

/** Parse a response. The exact way is slower, so it is only for those with a very long integer. */
export const parseResponse = (text) =>
  /[:,[]-?\d{16}/.test(text) ? parseExact(text) : JSON.parse(text);

/** Parse what someone typed into the field called `name`. */
export function parseTyped(text, name) {
  try {
    return parseExact(text);
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${error.message}`);
  }
}

export const pretty = (value) => JSON.stringify(value, null, 2);
