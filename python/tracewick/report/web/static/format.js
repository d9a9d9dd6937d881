// Numbers and names, as the text report spells them.

/** @type {[string, number][]} */
const UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
];
const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

/** @param {number} value */
export function number(value) {
  return Math.abs(value) < 1 ? String(Number(value.toPrecision(3))) : GROUPED.format(value);
}

/** Formats a time with three significant digits. @param {number} nanoseconds */
export function duration(nanoseconds) {
  const size = Math.abs(nanoseconds);
  for (const [unit, scale] of UNITS) {
    if (size < scale * 0.9995) continue;
    const digits = size >= 99.95 * scale ? 0 : size >= 9.995 * scale ? 1 : 2;
    const value = nanoseconds / scale;
    return `${digits ? value.toFixed(digits) : number(Math.round(value))} ${unit}`;
  }
  return nanoseconds ? `${Math.round(nanoseconds)} ns` : "0";
}

/** Formats a time of a minute or more like `2 h 5 min`. @param {number} nanoseconds */
export function clockTime(nanoseconds) {
  const seconds = Math.round(nanoseconds / 1e9);
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return duration(nanoseconds);
  return minutes < 60
    ? `${minutes} min ${seconds % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * Formats a time with enough digits to tell apart times that differ by `precision`.
 * @param {number} time
 */
export function moment(time, precision = 1000) {
  const [unit, scale] = UNITS.find(([, size]) => Math.abs(time) >= size) ?? ["ns", 1];
  const digits = Math.max(0, Math.ceil(Math.log10(scale / Math.max(1, precision)) - 1e-9));
  const spaced = (time / scale).toFixed(digits).replace(/(?<=\.(?:\d{3})+)(?=\d)/g, "\u2009");
  return time ? `${spaced} ${unit}` : "0";
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(count))) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {Record<string, number>} */
const TIME_UNITS = { ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9, seconds: 1e9 };

/**
 * Formats a value in the unit that ends the counter's name, as in `CPU use (%)` or `wait_ms`.
 * @param {string} counter
 * @param {number} value
 */
export function counterValue(counter, value) {
  const stated = /\(([^()]+)\)$/.exec(counter)?.[1];
  const unit = stated ?? /[_ ]([^_ ]+)$/.exec(counter)?.[1] ?? "";
  if (/^memory (\w+ )?\(|(\b|_)bytes\)?$/.test(counter)) return bytes(value);
  if (Object.hasOwn(TIME_UNITS, unit) && !/per[_ ]\w+$/.test(counter))
    return duration(value * TIME_UNITS[unit]);
  return number(value) + (stated ? (stated === "%" ? "%" : ` ${stated}`) : "");
}

/** `312 TFLOP/s` @param {number} value @param {string} unit */
export function rate(value, unit) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(1, value)) / 3));
  const prefix = ["", "k", "M", "G", "T", "P"][power];
  return `${Number((value / 1000 ** power).toPrecision(3))} ${prefix}${unit}/s`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return whole ? `${((100 * part) / whole).toFixed(1)}%` : "–";
}

/** @param {number} count @param {string} noun */
export function counted(count, noun, plural = `${noun}s`) {
  return `${number(count)} ${count === 1 ? noun : plural}`;
}

/** `modules/linear.py:124` @param {string} file @param {number} line */
export function shortPath(file, line) {
  return file && `${file.split("/").slice(-2).join("/")}${line ? `:${line}` : ""}`;
}

/**
 * Drops a kernel's parameters, and the prefixes that nearly all kernels share.
 * @param {string} name
 */
export function kernelName(name) {
  const text = name.replace(/^void |at::native::|\(anonymous namespace\)::/g, "");
  for (let at = text.length - 1, depth = 0; at > 0 && text.endsWith(")"); --at) {
    depth += Number(text[at] === ")") - Number(text[at] === "(");
    if (depth === 0) return text.slice(0, at).trimEnd();
  }
  return text;
}

/** `Self in steps` for `self_in_steps_ns`. @param {string} key */
export function heading(key) {
  const words = key.replace(/_ns$/, "").replaceAll("_", " ");
  const text = words.replace(/\b(gpu|gc|pid|tid|id|cuda|aot)\b/g, (word) => word.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The least of 1, 2, 5, 10, 20, ... that is at least `size`. @param {number} size */
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, size)));
  return power * ([1, 2, 5].find((factor) => factor * power >= size) ?? 10);
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}
