// Shows hostile text. Characters that are invisible, or that change how their neighbours are drawn,
// become visible escapes, so that a name or a line cannot pass for another.
import type { ComponentChildren } from "preact";

// Controls, format characters (the bidirectional ones among them), line separators, unusual spaces,
// and whatever else Unicode lets a font leave out. Emoji need the selector U+FE0F after them.
const HIDDEN =
  /(?![ \t]|(?<=\p{Emoji})\uFE0F)[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|(?<=\p{M}{3})\p{M}/gu;
const NAMES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\x1b": "\\e" };
const MAX_LENGTH = 4000;

function escape(character: string) {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  // This is how a diff carries a byte that is not UTF-8.
  if (/^E00[89A-F].$/.test(code)) return `\\x${code.slice(3)}`;
  return NAMES[character] ?? `U+${code}`;
}

/** For attributes and notifications, which take no elements. */
export const visible = (text: string) => text.replace(HIDDEN, (character) => `‹${escape(character)}›`);

/** As wide as `visible` gives it, with each escape in an element that the text cannot imitate. */
export function withEscapes(text: string): ComponentChildren {
  const parts: ComponentChildren[] = [];
  let end = 0;
  for (const { 0: character, index } of text.matchAll(HIDDEN)) {
    parts.push(text.slice(end, index), <span class="escape">‹{escape(character)}›</span>);
    end = index + character.length;
  }
  return end === 0 ? text : [...parts, text.slice(end)];
}

interface Props {
  children: string;
  /** "code" is for paths, hosts and commands: monospaced, and always from left to right. */
  kind?: "prose" | "code" | "name";
  /** Keeps line breaks. */
  multiline?: boolean;
}

export function Text({ children, kind = "prose", multiline }: Props) {
  const text = children.slice(0, MAX_LENGTH);
  return (
    <span class={`text-${kind}${multiline ? " multiline" : ""}`}>
      {multiline
        ? text.split("\n").map((line, index) => [index > 0 && "\n", withEscapes(line)])
        : withEscapes(text)}
      {children.length > MAX_LENGTH && (
        <span class="escape">‹{children.length - MAX_LENGTH} more characters›</span>
      )}
    </span>
  );
}

export const Code = ({ children }: { children: string }) => <Text kind="code">{children}</Text>;

/** A message of Cordon's. As suits a terminal, it starts in lower case and has commands in backticks. */
export function Message({ children }: { children: string }) {
  const sentence = children
    .replace(/^[a-z]+(?= )/, (word) => word.charAt(0).toUpperCase() + word.slice(1))
    .replace(/(?<=\w)$/, ".");
  return (
    <span>
      {sentence.split(/`([^`]+)`/).map((part, index) => (
        <Text multiline kind={index % 2 ? "code" : "prose"}>
          {part}
        </Text>
      ))}
    </span>
  );
}
