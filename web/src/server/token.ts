// The launch URL's token. It is kept in sessionStorage, which belongs to this port and this tab: a
// cookie would also go to the ports that sandboxes publish.

const KEY = "token";

/** Moves a token from the address bar into storage. Returns whether there was one. */
export function takeToken(): boolean {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (token === undefined) return false;
  sessionStorage.setItem(KEY, token);
  history.replaceState(null, "", "#/");
  return true;
}

export const token = () => sessionStorage.getItem(KEY) ?? "";
