// An image before and after. The token goes in a header, so each is fetched and shown as a blob.
import { useEffect, useState } from "preact/hooks";
import type { FileDiff, FileVersion, ReviewFile } from "../api-types";
import { bytes } from "../format";
import { call } from "../server/client";
import type { Diffs } from "./diffs";

interface Props {
  diffs: Diffs;
  diff: FileDiff;
}

function Picture({ diffs, diff, side, version }: Props & { side: "before" | "after"; version: FileVersion }) {
  const [url, setUrl] = useState<string | null>();
  const [size, setSize] = useState("");
  useEffect(() => {
    const controller = new AbortController();
    const request = { ...diffs.comparison, id: diff.id, version: diff.version, side };
    let created = "";
    call("GET /api/sandboxes/:name/image", diffs.name, request, controller.signal).then(
      (blob) => setUrl((created = URL.createObjectURL(blob))),
      () => setUrl(null),
    );
    return () => {
      controller.abort();
      URL.revokeObjectURL(created);
    };
  }, [diffs, diff, side]);
  const title = side === "before" ? "Before" : "After";
  return (
    <figure class={side}>
      <div>
        {url === null && <span class="muted">Cannot be shown as an image</span>}
        {url && (
          <img
            src={url}
            alt={title}
            draggable={false}
            onLoad={({ currentTarget: image }) =>
              setSize(` · ${image.naturalWidth} × ${image.naturalHeight}`)
            }
            onError={() => setUrl(null)}
          />
        )}
      </div>
      <figcaption>
        {title}
        {size} · {bytes(version.size)}
      </figcaption>
    </figure>
  );
}

export const Images = ({ file: { before, after }, ...props }: Props & { file: ReviewFile }) => (
  <div class="images">
    {before && <Picture key={`before ${props.diff.version}`} {...props} side="before" version={before} />}
    {after && <Picture key={`after ${props.diff.version}`} {...props} side="after" version={after} />}
  </div>
);
