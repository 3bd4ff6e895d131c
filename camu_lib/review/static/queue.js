// The queue. The next meme is leased and loaded ahead, so that it appears as soon as a decision is acknowledged.
import { bindControls, buildDecision, describeDecision, getCard, postUntilAnswered, setBlurred, watchImage } from "./card.js";
import { post, showStatus } from "./site.js";

const POLL_MILLISECONDS = 2000;
const MAX_UNDO_COUNT = 20;
const RESERVE_LIFETIME_MILLISECONDS = 60_000; // shorter than a lease, so that a meme is never shown to two moderators
const filters = document.querySelector("#filters");
const history = []; // of { card, decisionId }; the id is null for a skip
let reserve = []; // of { card, leasedAt }
let pendingLease = null;
let decisionCount = 0;
let queueSize = null;

function listKeys() {
  return [getCard(), ...reserve.map(({ card }) => card)].filter(Boolean).map((card) => card.dataset.key);
}

function leaseCard() {
  pendingLease ??= (async () => {
    const body = { filters: Object.fromEntries(new FormData(filters)), shown_keys: listKeys() };
    const response = await post("/api/next", body);
    queueSize = response.queue_size;
    if (!response.html) return;
    const card = document.createRange().createContextualFragment(response.html).querySelector(".card");
    watchImage(card);
    reserve.push({ card, leasedAt: Date.now() });
  })()
    .catch(() => {}) // the timer below tries again
    .finally(() => (pendingLease = null));
  return pendingLease;
}

function showCard(card) {
  document.querySelector("#card").replaceChildren(...(card ? [card] : []));
  document.querySelector("#empty").hidden = Boolean(card) || queueSize === null;
  for (const button of document.querySelectorAll(".actions button")) {
    button.disabled = button.dataset.action === "undo" ? !history.length : !card;
  }
  const waiting = queueSize === null ? "Loading" : `${queueSize.toLocaleString("en")} waiting`;
  document.querySelector("#progress").textContent = `${waiting} · ${decisionCount} decided by you`;
  if (!card) return;
  setBlurred(card, true);
  card.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function showNextCard() {
  document.querySelector("#card").replaceChildren();
  await pendingLease;
  reserve = reserve.filter(({ leasedAt }) => Date.now() - leasedAt < RESERVE_LIFETIME_MILLISECONDS);
  if (!reserve.length) await leaseCard();
  if (getCard()) return;
  showCard(reserve.shift()?.card);
  if (getCard() && !reserve.length) leaseCard();
}

function releaseCards() {
  const keys = listKeys();
  reserve = [];
  return keys.length ? post("/api/release", { keys }, { keepalive: true }).catch(() => {}) : null;
}

async function undoLastAction(currentCard) {
  if (!history.length) return;
  const { card, decisionId } = history.pop();
  await postUntilAnswered("/api/undo", { key: card.dataset.key, decision_id: decisionId });
  decisionCount -= decisionId ? 1 : 0;
  if (currentCard) reserve.unshift({ card: currentCard, leasedAt: Date.now() });
  showCard(card);
  showStatus("Undone. Decide this meme again.");
}

bindControls(async (action, card) => {
  if (action === "undo") return undoLastAction(card);
  const decision = action === "skip" ? null : buildDecision(card, action);
  try {
    await (decision ? postUntilAnswered("/api/decisions", decision) : postUntilAnswered("/api/skip", { keys: [card.dataset.key] }));
  } catch (error) {
    if (error.status === 409) await showNextCard();
    throw error;
  }
  // A quarantined meme is not kept for undo, since it must not be shown again.
  if (action !== "quarantine") history.push({ card, decisionId: decision?.id ?? null });
  else history.length = 0;
  history.splice(0, history.length - MAX_UNDO_COUNT);
  decisionCount += decision ? 1 : 0;
  showStatus(decision ? describeDecision(card, decision) : "Skipped.");
  await showNextCard();
});

filters.addEventListener("change", async () => {
  await pendingLease;
  const release = releaseCards();
  document.querySelector("#card").replaceChildren();
  await release;
  await showNextCard();
});

for (const checkbox of document.querySelectorAll("#greyscale, #shortcuts")) {
  checkbox.checked = (localStorage[checkbox.id] ?? String(checkbox.checked)) === "true";
  checkbox.addEventListener("change", () => {
    localStorage[checkbox.id] = checkbox.checked;
    document.documentElement.classList.toggle("greyscale", localStorage.greyscale === "true");
  });
}

addEventListener("pagehide", releaseCards);
addEventListener("beforelogout", releaseCards);
addEventListener("pageshow", (event) => event.persisted && location.reload());
setInterval(() => getCard() || document.hidden || showNextCard(), POLL_MILLISECONDS);
showNextCard();
