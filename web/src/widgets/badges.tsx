// Small marks that several screens share.
import type { ComponentChildren } from "preact";
import type { PublishedPort, Sandbox } from "../api-types";
import { baseName, duration, number } from "../format";
import { useNow } from "./hooks";
import { Icon, type IconName } from "./icon";
import { Text, visible } from "./text";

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

const Ports = ({ ports }: { ports: PublishedPort[] }) => (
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

const Fact = ({ icon, text, title }: { icon: IconName; text: string | null; title: string }) =>
  text && (
    <span title={visible(title)}>
      <Icon name={icon} />
      <Text kind="name">{text}</Text>
    </span>
  );

export const metadataText = (metadata: Sandbox["metadata"]) =>
  Object.entries(metadata)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ");

/** A sandbox's project, branch, agent, published ports, and what a server knows of its client. */
export const Setting = ({
  sandbox: { workspace, branch, agent, published, owner, metadata },
}: {
  sandbox: Sandbox;
}) => (
  <>
    <Fact icon="folder" text={baseName(workspace)} title={workspace} />
    <Fact icon="branch" text={branch} title="Branch" />
    <Fact icon="terminal" text={agent} title="Agent" />
    <Ports ports={published} />
    <Fact icon="key" text={owner} title="Owner" />
    <Fact
      icon="tag"
      text={metadataText(metadata).slice(0, 120)}
      title={`The client's metadata: ${metadataText(metadata).slice(0, 1000)}`}
    />
  </>
);
