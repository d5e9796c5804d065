// What a screen shows in place of its content.
import type { ComponentChildren } from "preact";
import { sentence } from "../format";
import type { Resource } from "../server/resource";
import { Button } from "./button";
import { Icon, type IconName } from "./icon";
import { Text } from "./text";

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="state">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export const Loading = () => (
  <div class="skeleton" role="progressbar" aria-label="Loading">
    {Array.from({ length: 6 }, () => (
      <div />
    ))}
  </div>
);

export function Failed({ title, error, retry }: { title: string; error: string; retry: () => void }) {
  return (
    <Empty icon="alert" title={title}>
      <p role="alert">
        <Text multiline>{sentence(error)}</Text>
      </p>
      <Button onClick={retry}>Try again</Button>
    </Empty>
  );
}

/** For a resource that has no data. `what` completes "Could not load". */
export const Pending = ({
  resource: { error, retry },
  what,
}: {
  resource: Resource<unknown>;
  what: string;
}) =>
  error === undefined ? <Loading /> : <Failed title={`Could not load ${what}`} error={error} retry={retry} />;
