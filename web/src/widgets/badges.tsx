// Small marks that several screens share.
import type { ComponentChildren } from "preact";
import type { PublishedPort, Sandbox } from "../api-types";
import { duration, number } from "../format";
import { useNow } from "./hooks";
import { Icon } from "./icon";

type Tone = "neutral" | "accent" | "success" | "warning" | "failure";

export const Tag = ({ tone = "neutral", children }: { tone?: Tone; children: ComponentChildren }) => (
  <span class={`tag ${tone}`}>{children}</span>
);

const STATUS_NAMES: Record<string, string> = { A: "Added", M: "Modified", D: "Deleted" };

export const FileStatus = ({ status }: { status: string }) => (
  <span class={`file-status status-${status}`} title={STATUS_NAMES[status]}>
    {status}
  </span>
);

export const LineCounts = ({ added, removed }: { added: number; removed: number }) => (
  <span class="line-counts">
    {added > 0 && <span class="added">+{number(added)}</span>}
    {removed > 0 && <span class="removed">−{number(removed)}</span>}
  </span>
);

export function Activity({ sandbox }: { sandbox: Sandbox }) {
  const activity = sandbox.state === "suspect" ? "suspect" : sandbox.activity;
  return <span class={`activity ${activity}`}>{activity}</span>;
}

export function Age({ since }: { since: number }) {
  const seconds = useNow(20) - since;
  return (
    <time class="muted" title={new Date(since * 1000).toString()}>
      {seconds < 60 ? "just now" : `${duration(seconds)} ago`}
    </time>
  );
}

export const Ports = ({ ports }: { ports: PublishedPort[] }) => (
  <>
    {ports
      .filter(({ url }) => /^https?:\/\//.test(url))
      .map(({ port, url }) => (
        <a key={url} class="port" href={url} target="_blank" rel="noopener noreferrer" title={`Open ${url}`}>
          :{port}
          <Icon name="external" />
        </a>
      ))}
  </>
);
