// The admin token. It lasts as long as the tab, and leaves it only in the Authorization header.

const storageKey = "tokenweir.token";

export const token = () => sessionStorage.getItem(storageKey);

/** @param {string} value */
export const signIn = (value) => sessionStorage.setItem(storageKey, value);

export function signOut() {
  sessionStorage.removeItem(storageKey);
  dispatchEvent(new Event("signedout"));
}

/** Signs in from an address that ends in `#token=…`, and takes that out of the address. */
export function takeTokenFromAddress() {
  const given = /^#token=(.+)$/.exec(location.hash)?.[1];
  if (!given) return false;
  history.replaceState(null, "", "#/");
  // Only escapes are undone: a token may hold a plus sign.
  signIn(new URLSearchParams(`token=${given.replace(/[+&]/g, encodeURIComponent)}`).get("token") ?? "");
  return true;
}
