// Talking to the server. Every address carries the token that the page was opened with.

const token = new URLSearchParams(location.search).get("token") ?? "";
export const tab = crypto.randomUUID();

export class Refusal extends Error {}

export class Offline extends Error {}

export class Conflict extends Error {
  constructor(line) {
    super("changed elsewhere");
    this.line = line;
  }
}

export function address(path, parameters = []) {
  return `${path}?${new URLSearchParams([["token", token], ...parameters])}`;
}

export async function call(method, path, { parameters, body } = {}) {
  // With keepalive, an edit is saved even if the tab closes right after it.
  const request = { method, keepalive: method !== "GET" };
  if (body) {
    request.headers = { "Content-Type": "application/json" };
    request.body = JSON.stringify(body);
  }
  let response, text;
  try {
    response = await fetch(address(path, parameters), request);
    text = await response.text();
  } catch {
    throw new Offline("The server does not answer.");
  }
  if (response.status === 403) throw new Offline("The server was started anew, with another address.");
  if (response.status === 409) throw new Conflict(JSON.parse(text));
  if (!response.ok) throw new Refusal(text.charAt(0).toUpperCase() + text.slice(1));
  return JSON.parse(text);
}
