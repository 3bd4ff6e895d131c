// What every page needs: calls to the server, the status line, and logging in and out.

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0 if the server did not answer
  }
}

export async function post(path, body, options = {}, isRetry = false) {
  const token = decodeURIComponent(document.cookie.match(/(?:^|; )camu_csrf=([^;]*)/)?.[1] ?? "");
  const headers = { "content-type": "application/json", "x-csrftoken": token };
  let response;
  try {
    const signal = AbortSignal.timeout(15_000);
    response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal, ...options });
    if (response.ok) return await response.json();
  } catch {
    throw new RequestError("The server did not answer.", 0);
  }
  if (response.status === 401 && path !== "/api/login") location.assign("/login");
  const error = await response.json().catch(() => ({}));
  if (response.status === 403 && !error.detail && !isRetry) {
    // The CSRF cookie is missing, or is from another CAMU_HOME at this address. Any page sets a new one.
    document.cookie = "camu_csrf=; max-age=0; path=/";
    await fetch("/login").catch(() => {});
    return post(path, body, options, true);
  }
  throw new RequestError(error.detail ?? `The server answered ${response.status}. Reload the page.`, response.status);
}

export function showStatus(message, isError = false) {
  const status = document.querySelector("#status");
  status.textContent = message;
  status.classList.toggle("hateful", isError);
}

document.querySelector("#login")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await post("/api/login", Object.fromEntries(new FormData(event.target)));
    location.replace("/");
  } catch (error) {
    showStatus(error.message, true);
  }
});

document.querySelector("#logout")?.addEventListener("click", async () => {
  dispatchEvent(new Event("beforelogout"));
  await post("/api/logout", {});
  location.assign("/login");
});
