// Talks to the server. Every address is relative, so it begins with the token.

const GONE =
  "The server does not answer. Every earlier decision is saved. " +
  "Start speechbuild review again, and open the address that it prints.";

/** The server has another dataset than the one on the page. */
export class Outdated extends Error {}

let version = null;

export function useVersion(newVersion) {
  version = newVersion;
}

export async function fetched(address, options) {
  const response = await fetch(address, options).catch(() => null);
  if (response === null || response.status === 403) throw new Error(GONE);
  if (response.status === 409) throw new Outdated("The dataset has changed.");
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function call(name, values = {}) {
  const body = JSON.stringify({ version, ...values });
  const headers = { "Content-Type": "application/json" };
  return (await fetched(`api/${name}`, { method: "POST", headers, body })).json();
}

export const mediaAddress = (clip, name) =>
  `media/${version}/${clip.number}/${encodeURIComponent(name)}`;
