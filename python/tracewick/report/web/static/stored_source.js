// The timeline's data from the page itself: the whole trace coarsely, with finer stretches set in.

import { decodePicture, firstFrom, marksIn } from "./marks.js";
import { matcher } from "./names.js";

/** @param {Mark[]} coarse @param {Mark[]} fine @param {Span} span */
function setIn(coarse, fine, span) {
  const from = Math.min(span.start, fine[0]?.start ?? Infinity);
  const to = Math.max(span.end, fine.at(-1)?.end ?? 0);
  /** @param {Mark} mark @param {number} start @param {number} end @returns {Mark[]} */
  const rest = (mark, start, end) => {
    if (mark.count === 1 || start >= end) return [];
    const count = Math.round((mark.count * (end - start)) / (mark.end - mark.start));
    return [{ ...mark, start, end, count: Math.max(2, count) }];
  };
  const before = coarse.flatMap((mark) =>
    mark.end < from || (mark.end === from && from < span.start)
      ? [mark]
      : rest(mark, mark.start, from),
  );
  const after = coarse.flatMap((mark) =>
    mark.start > to || (mark.start === to && to > span.end) ? [mark] : rest(mark, to, mark.end),
  );
  return before.concat(fine, after);
}

/** @param {Position} a @param {Position} b */
function order(a, b) {
  return a.start - b.start || a.lane - b.lane || a.row - b.row;
}

/** @param {StoredTimeline} stored @returns {Source} */
export function storedSource({ layout, activity, layers }) {
  const [base, ...insets] = layers;
  const lanes = decodePicture(base);
  for (const inset of insets) {
    decodePicture(inset).forEach((rows, lane) => {
      rows.forEach((fine, row) => (lanes[lane][row] = setIn(lanes[lane][row] ?? [], fine, inset)));
    });
  }
  /** @param {(mark: Mark, lane: number) => boolean} test @returns {Slice[]} */
  const all = (test) =>
    lanes.flatMap((rows, lane) =>
      rows.flatMap((marks, row) =>
        marks.filter((mark) => test(mark, lane)).map((mark) => ({ ...mark, lane, row })),
      ),
    );

  return {
    layout,
    activity: async () => activity,
    async picture(wanted, span, _resolution, text) {
      const matches = matcher(text);
      return wanted.map((lane) => {
        const rows = lanes[lane].map((marks) => {
          // A counter's value lasts until its next sample.
          const isCounter = layout.lanes[lane].kind === "counter";
          const earlier = isCounter ? marks[firstFrom(marks, span.start) - 1] : undefined;
          const visible = marksIn(marks, { start: earlier?.start ?? span.start, end: span.end });
          for (const mark of visible) mark.matches = matches(mark.name);
          return visible;
        });
        while (rows.at(-1)?.length === 0) rows.pop();
        return rows;
      });
    },
    async find(text, direction, from) {
      const matches = matcher(text);
      const found = all((mark) => matches(mark.name));
      /** @param {Slice} slice */
      const length = (slice) => (slice.count === 1 ? slice.end - slice.start : 0);
      const ahead = direction
        ? found
            .filter((one) => direction * order(one, from) > 0)
            .sort((a, b) => direction * order(a, b))
        : found.sort((a, b) => length(b) - length(a));
      return { count: found.length, found: ahead[0] ?? null };
    },
    async details(place) {
      const near = marksIn(lanes[place.lane]?.[place.row] ?? [], place);
      const own = near.find(({ start }) => start === place.start);
      if (!own) return null;
      const slice = { ...own, lane: place.lane };
      const { kind, group } = layout.lanes[slice.lane];
      const opposite = { thread: "stream", stream: "thread" }[kind];
      const linked = all((mark, lane) => {
        if (!slice.link || mark.link !== slice.link) return false;
        const other = layout.lanes[lane];
        return other.group === group && other.kind === opposite && !other.annotations;
      }).slice(0, kind === "stream" ? 1 : undefined);
      return { slice, arguments: [], source: [], linked, linkedCount: linked.length };
    },
  };
}
