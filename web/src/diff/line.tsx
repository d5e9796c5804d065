// One row of a diff.
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { withEscapes } from "../widgets/text";
import type { Colours, Span } from "./highlighter";
import { type Cell, NO_NEWLINE } from "./rows";

/** Cuts the text wherever its colour or its emphasis changes. All of it is drawn, whatever the spans. */
function pieces({ text, offset, emphasis = [0, 0] }: Cell, spans: Span[]): ComponentChildren[] {
  const [from, to] = [emphasis[0] - offset, emphasis[1] - offset];
  const drawn: ComponentChildren[] = [];
  let start = 0;
  let spanEnd = -offset;
  for (const { length, kind } of [...spans, { length: Infinity, kind: "plain" }]) {
    spanEnd = Math.min(spanEnd + length, text.length);
    while (start < spanEnd) {
      const end = Math.min(spanEnd, ...[from, to].filter((edge) => edge > start));
      const names = `syntax-${kind}${start >= from && start < to ? " emphasis" : ""}`;
      drawn.push(<span class={names}>{withEscapes(text.slice(start, end))}</span>);
      start = end;
    }
    if (start === text.length) break;
  }
  return drawn;
}

const TONES: Record<string, string> = { "+": "added", "-": "removed", " ": "context" };

function Side({
  cell,
  numbers,
  colours,
}: {
  cell?: Cell;
  numbers: (number | undefined)[];
  colours?: Colours;
}) {
  if (!cell) return <div class="side absent" />;
  return (
    <div class={`side ${TONES[cell.sign] ?? ""}`}>
      {numbers.map((number) => (
        <span class="number">{cell.offset === 0 && number}</span>
      ))}
      <span class="sign">{cell.offset === 0 && cell.sign}</span>
      <code>
        {pieces(cell, colours?.[cell.source[0]]?.[cell.source[1]] ?? [])}
        {cell.lacksNewline && <span class="remark">{NO_NEWLINE}</span>}
      </code>
    </div>
  );
}

export function Line({
  cells,
  height,
  colours,
}: {
  cells: (Cell | undefined)[];
  height: number;
  colours?: Colours;
}) {
  // Preact skips an element that it has seen, so a scroll draws only the new rows.
  return useMemo(() => {
    const [left, right] = cells;
    const isSplit = cells.length === 2;
    return (
      <div class="line" style={{ minHeight: `${height}px` }}>
        <Side
          cell={left}
          numbers={isSplit ? [left?.oldNumber] : [left?.oldNumber, left?.newNumber]}
          colours={colours}
        />
        {isSplit && <Side cell={right} numbers={[right?.newNumber]} colours={colours} />}
      </div>
    );
  }, [cells, height, colours]);
}
