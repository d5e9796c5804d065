// Line icons on a 16-unit grid.

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";
const PATHS = {
  alert: "M8 2.2 1.6 13.3h12.8ZM8 6.5v3M8 11.4v.1",
  bell: "M3 11.5h10l-1.2-2V6.3a3.8 3.8 0 0 0-7.6 0v3.2ZM6.7 13.7h2.6",
  box: "M8 1.8 2.5 4.7v6.6L8 14.2l5.5-2.9V4.7ZM2.5 4.7 8 7.7l5.5-3M8 7.7v6.5",
  branch:
    "M4.5 5v6M4.5 2a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3ZM4.5 11a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3ZM11.5 3.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3ZM11.5 6.5c0 2.5-7 1.5-7 4",
  check: "m3 8.5 3.2 3.2L13 4.5",
  chevron: "m6 3.5 4.5 4.5L6 12.5",
  clock: `${CIRCLE}M8 4.5V8l2.3 1.5`,
  close: "m4 4 8 8M12 4l-8 8",
  columns: "M2 3h12v10H2ZM8 3v10",
  external: "M6.5 3.5H3v9.5h9.5V9.5M9 2.5h4.5V7M13.5 2.5l-6 6",
  folder: "M2 3.5h4l1.5 1.7H14v7.3H2Z",
  globe: `${CIRCLE}M1.75 8h12.5M8 1.75c-3.3 3.5-3.3 9 0 12.5 3.3-3.5 3.3-9 0-12.5Z`,
  help: `${CIRCLE}M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.6-.9 1.3M8 11.3v.1`,
  key: "M5 7.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6ZM7.2 8.3 13 2.5M10.8 4.7l2 2",
  minus: "M4 8h8",
  moon: "M13.5 9.5a5.8 5.8 0 0 1-7-7 5.8 5.8 0 1 0 7 7Z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.3 10.3l3.2 3.2",
  shield: "M8 1.8 3 3.6v4.2c0 3 2 5.2 5 6.4 3-1.2 5-3.4 5-6.4V3.6Z",
  sidebar: "M2 3h12v10H2ZM6 3v10",
  sun: "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4ZM8 1.5v1.2M8 13.3v1.2M1.5 8h1.2M13.3 8h1.2M3.4 3.4l.8.8M11.8 11.8l.8.8M3.4 12.6l.8-.8M11.8 4.2l.8-.8",
  sync: "M2.7 7a5.4 5.4 0 0 1 9.9-1.9M13 2.3v3h-3M13.3 9a5.4 5.4 0 0 1-9.9 1.9M3 13.7v-3h3",
  tag: "M2.5 2.5h5l6 6-5 5-6-6ZM5.3 5.3h.1",
  terminal: "M2 3h12v10H2ZM4.7 6.2l2 1.8-2 1.8M8.3 10h3",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7.3a3.5 3.5 0 0 1 0 7H7",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
