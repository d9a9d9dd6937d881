// Light or dark, and the colours of the parts of a time.

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");
/** @type {(() => void)[]} */
const listeners = [];

let dark = false;

/** @param {boolean} wanted */
function apply(wanted) {
  dark = wanted;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  for (const listener of listeners) listener();
}

export function isDark() {
  return dark;
}

export function followSystemTheme() {
  apply(SYSTEM_IS_DARK.matches);
  SYSTEM_IS_DARK.addEventListener("change", () => apply(SYSTEM_IS_DARK.matches));
}

export function toggleTheme() {
  apply(!isDark());
}

/** @param {() => void} listener */
export function onThemeChange(listener) {
  listeners.push(listener);
}

/** Reads the theme's colours for a canvas, which cannot use CSS variables itself. */
export function canvasColors() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const value = (name) => style.getPropertyValue(`--${name}`).trim();
  return {
    surface: value("surface"),
    sunken: value("sunken"),
    line: value("line"),
    text: value("text"),
    muted: value("muted"),
    accent: value("accent"),
    kept: value("green"),
    ink: value("ink"),
    font: value("font"),
  };
}

/** One thing has one colour in every chart. */
const PART_COLORS = {
  amber: ["data", "autotune", "idle_sync", "optimizer_bytes"],
  blue: ["python", "dynamo", "idle_host", "parameter_bytes", "optimizer", "matmul"],
  green: ["operator", "inductor", "warm_up", "activation_bytes", "forward", "convolution"],
  orange: ["sync", "build"],
  red: ["gc"],
  pink: ["comm", "collective", "exposed_comm", "backward", "gradient_bytes"],
  purple: ["compile", "aot_autograd", "recomputation", "attention"],
  indigo: ["compute", "cuda_graph"],
  cyan: ["copy", "exposed_copy", "guards", "import", "evaluation"],
  lime: ["launch", "idle_launch", "cache_load"],
  brown: ["queued", "idle_queued", "checkpoint", "tracing"],
};

/** @param {string} key Such as `data_ns`. */
export function partColor(key) {
  const part = key.replace(/_ns$/, "");
  const found = Object.entries(PART_COLORS).find(([, parts]) => parts.includes(part));
  return `var(--${found?.[0] ?? "grey"})`;
}
