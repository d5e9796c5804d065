// The scroll position in a list of files, and the file or hunk that keys act on.
import type { RefObject } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Block, HEADER_HEIGHT } from "./blocks";
import { indexAt } from "./rows";

export interface Cursor {
  id: string;
  hunk?: number;
}

/** The scroll position that puts a file, or a hunk, at the top. */
function positionOf({ top, bodyTop, body }: Block, hunk?: number) {
  if (hunk === undefined || body.kind !== "text") return top;
  const row = body.rows.find((each) => each.kind === "hunk" && each.index === hunk);
  return row ? top + bodyTop + row.top - HEADER_HEIGHT : top;
}

export function useScrolling(
  scroller: RefObject<HTMLElement | null>,
  viewport: { top: number; height: number },
  measure: () => void,
  blocks: Block[],
) {
  const [chosen, choose] = useState<Cursor>();
  const indexes = useMemo(() => new Map(blocks.map(({ file }, index) => [file.id, index])), [blocks]);
  const blockOf = (id?: string) => blocks[indexes.get(id ?? "") ?? -1];

  // When files above change their height, the current one stays where it is on the screen. If it
  // has gone, the next one takes its place.
  const anchor = useRef<Block | undefined>(undefined);
  let shift = 0;
  if (anchor.current && viewport.top > 0) {
    const moved = blockOf(anchor.current.file.id);
    shift = moved ? moved.top - anchor.current.top : Math.min(0, anchor.current.top - viewport.top);
  }
  // Read before the list is drawn, because the browser moves the position if the list gets shorter.
  const top = shift === 0 ? viewport.top : (scroller.current?.scrollTop ?? 0) + shift;

  // The user's choice holds while it is on the screen; otherwise the topmost file is current.
  const chosenBlock = blockOf(chosen?.id);
  const start = chosenBlock ? positionOf(chosenBlock, chosen?.hunk) : 0;
  const end = chosen?.hunk === undefined ? start + (chosenBlock?.height ?? 0) : start + 2 * HEADER_HEIGHT;
  const isInView = chosenBlock && start < top + viewport.height && end > top;
  const index = isInView ? (indexes.get(chosenBlock.file.id) ?? 0) : indexAt(blocks, top + HEADER_HEIGHT);

  useLayoutEffect(() => {
    anchor.current = blocks[index];
    if (shift === 0 || !scroller.current) return;
    scroller.current.scrollTop = top;
    measure();
  });

  const goTo = (cursor: Cursor | undefined) => {
    const block = blockOf(cursor?.id);
    if (!block || !scroller.current) return;
    choose(cursor);
    scroller.current.scrollTop = positionOf(block, cursor?.hunk);
    measure();
  };
  return { top, index, hunk: isInView ? chosen?.hunk : undefined, choose, goTo };
}
