// Rows of marks: in time order, without overlaps.

import { learnNames, nameOf } from "./names.js";

const FIELDS = 7;

/** The layout is that of `Picture::json` in the core. @param {Picture} picture */
export function decodePicture({ lanes, names }) {
  learnNames(names);
  return lanes.map((rows) => rows.map(decodeRow));
}

/** @param {number[]} row @param {number} position */
function decodeRow(row, position) {
  /** @type {Mark[]} */
  const marks = [];
  for (let at = 0, end = 0; at < row.length; at += FIELDS) {
    const start = end + row[at];
    end = start + row[at + 1];
    const [name, count, busy, link] = [row[at + 2], row[at + 3], row[at + 4], row[at + 5]];
    marks.push({ start, end, name, count, busy, link, matches: row[at + 6] === 1, row: position });
  }
  return marks;
}

/** Merges a counter's rows. It has one for each thread that samples it. @param {Mark[][]} rows */
export function samplesOf(rows) {
  return rows.flat().sort((a, b) => a.start - b.start);
}

/** The sample that holds at `time`. @param {Mark[][]} rows @param {number} time */
export function sampleAt(rows, time) {
  return samplesOf(rows)
    .filter((sample) => sample.start <= time)
    .pop();
}

/** The position of the first mark that ends at `time` or later. @param {Mark[]} marks @param {number} time */
export function firstFrom(marks, time) {
  let [low, high] = [0, marks.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (marks[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Mark[]} marks @param {Span} span */
export function marksIn(marks, { start, end }) {
  let last = firstFrom(marks, end);
  while (last < marks.length && marks[last].start <= end) ++last;
  return marks.slice(firstFrom(marks, start), last);
}

/** @param {Mark[]} marks @param {number} time @param {number} reach @returns {Mark | undefined} */
export function nearestMark(marks, time, reach) {
  const at = firstFrom(marks, time);
  /** @param {Mark} mark */
  const distance = (mark) => Math.max(0, mark.start - time, time - mark.end);
  return marks
    .slice(Math.max(0, at - 1), at + 1)
    .filter((mark) => distance(mark) <= reach)
    .sort((a, b) => distance(a) - distance(b))[0];
}

/** Drops torch's wrappers from a thread's rows, and lifts what they call. @param {Mark[][]} rows */
export function withoutWrappers(rows) {
  /** @type {Mark[][]} */
  const lifted = [];
  /** The row in which each mark's callees go. @type {Map<Mark | undefined, number>} */
  const below = new Map();
  rows.forEach((marks, row) => {
    for (const mark of marks) {
      const caller = nearestMark(rows[row - 1] ?? [], (mark.start + mark.end) / 2, 0);
      const level = below.get(caller) ?? row;
      const { wrapper } = nameOf(mark.name);
      below.set(mark, wrapper ? level : level + 1);
      if (!wrapper) (lifted[level] ??= []).push(mark);
    }
  });
  return Array.from(lifted, (marks = []) => {
    // Joined marks from different rows can overlap.
    let reached = -Infinity;
    return marks
      .sort((a, b) => a.start - b.start)
      .filter((mark) => mark.end >= reached && (reached = mark.end) >= 0);
  });
}
