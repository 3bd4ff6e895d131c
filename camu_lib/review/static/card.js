// The controls of the one meme that is on screen. Every action applies to that meme, and one runs at a time.
import { post, showStatus } from "./site.js";

const ACTIONS_BY_KEY = { h: "hateful", b: "benign", s: "skip", e: "escalate", q: "quarantine", u: "undo", v: "view" };
const DOUBLE_CLICK_MILLISECONDS = 400;
const RETRY_MILLISECONDS = 1000;
let isBusy = false;
let lastPointerActionTime = -Infinity;

export const getCard = () => document.querySelector("#card .card");

export function setBlurred(card, isBlurred) {
  card.querySelector(".image").setAttribute("aria-pressed", String(!isBlurred));
  const video = card.querySelector("video");
  if (!video) return;
  video.controls = !isBlurred;
  if (isBlurred) video.pause();
  else video.play().catch(() => {}); // a pause can interrupt it
}

// The same id is sent until the server answers, so a decision is stored once even if a response is lost.
export async function postUntilAnswered(path, body) {
  for (;;) {
    try {
      return await post(path, body);
    } catch (error) {
      if (error.status !== 0 && error.status < 500) throw error;
      showStatus("Not saved yet. The server is not answering, and this page keeps trying.", true);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

export function buildDecision(card, outcome) {
  const form = new FormData(card.querySelector("form"));
  const id = crypto.getRandomValues(new Uint8Array(16)).reduce((text, byte) => text + byte.toString(16).padStart(2, "0"), "");
  const { key, uri, sha256 } = card.dataset;
  const target_groups = form.get("target_groups").split(",").slice(0, 20);
  return { ...Object.fromEntries(form), id, key: key || null, uri, sha256, outcome, target_groups };
}

export function describeDecision(card, { outcome, scope }) {
  if (outcome === "escalate") return "Saved: escalated to an admin.";
  const count = Number(card.dataset.copies);
  const uploads = count === 1 ? "1 upload" : `${count.toLocaleString("en")} uploads`;
  const extent = outcome === "quarantine" ? uploads : { meme: uploads, object: "this post", source: "this source" }[scope];
  return `Saved: ${outcome}, for ${extent}.`;
}

// `handleAction` receives every action but `view`.
export function bindControls(handleAction) {
  async function runAction(action) {
    const card = getCard();
    if (isBusy || (!card && action !== "undo")) return;
    if (action === "view") return setBlurred(card, card.querySelector(".image").ariaPressed === "true");
    const previousRequest = card?.dataset.request;
    if (card) delete card.dataset.request;
    if (action === "hateful" && !card.querySelector("[name=rule_id]:checked")) {
      card.dataset.request = "hateful";
      card.querySelector(".rules").scrollIntoView({ block: "center" });
      return showStatus("Choose the rule that it breaks.");
    }
    if (action === "quarantine" && previousRequest !== "quarantine") {
      card.dataset.request = "quarantine";
      return showStatus("Quarantine is for what may be illegal to hold. Choose it again to confirm.");
    }
    isBusy = true;
    try {
      await handleAction(action, card);
    } catch (error) {
      showStatus(error.message, true);
    } finally {
      isBusy = false;
    }
  }

  document.addEventListener("click", (event) => {
    if (event.target.matches("video[controls]")) return;
    const action = event.target.closest("[data-action]")?.dataset.action;
    const isPointer = event.detail > 0;
    if (action && action !== "view" && isPointer) {
      const isDoubleClick = event.timeStamp - lastPointerActionTime < DOUBLE_CLICK_MILLISECONDS;
      lastPointerActionTime = event.timeStamp;
      if (isDoubleClick) return;
    }
    if (action) runAction(action);
    // An arrow key moves through the rules with a click that has no pointer, and must not decide.
    if (event.target.name === "rule_id" && isPointer) completeHatefulRequest();
  });

  function completeHatefulRequest() {
    if (getCard()?.dataset.request === "hateful") runAction("hateful");
  }

  document.addEventListener("change", ({ target }) => {
    if (target.name !== "rule_id") return;
    for (const text of target.form.querySelectorAll(".rule-text")) text.hidden = text.dataset.rule !== target.value;
  });

  document.addEventListener("submit", (event) => event.target.matches(".decision") && event.preventDefault());

  document.addEventListener("keydown", (event) => {
    const card = getCard();
    if (event.target.matches("select, input:not([type=radio], [type=checkbox])")) {
      if (event.key === "Escape" || event.key === "Enter") card?.focus({ preventScroll: true });
      return;
    }
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || localStorage.shortcuts === "false") return;
    const key = event.key.toLowerCase();
    if (ACTIONS_BY_KEY[key] && document.querySelector(`[data-action=${ACTIONS_BY_KEY[key]}]`)) {
      runAction(ACTIONS_BY_KEY[key]);
    } else if (key === "g") {
      document.querySelector("#greyscale")?.click();
    } else if (!card || isBusy) {
      return;
    } else if (/^[1-9]$/.test(key)) {
      card.querySelectorAll("[name=rule_id]")[key - 1]?.click();
      if (card.querySelector("[name=rule_id]:checked")) completeHatefulRequest();
    } else if (key === "p") {
      const scope = card.querySelector("form").elements.scope;
      scope.value = { meme: "object", object: "source", source: "meme" }[scope.value];
    } else if (key === "n" || key === "t") {
      card.querySelector(key === "n" ? "[name=note]" : "[name=target_groups]").focus();
    } else {
      return;
    }
    event.preventDefault();
  });

  document.documentElement.classList.toggle("greyscale", localStorage.greyscale === "true");
}

// If the browser cannot show the file as an image, it tries it as a video, and then as a frame in JPEG.
export function watchImage(card) {
  const image = card.querySelector("img");
  const url = image.getAttribute("src");
  const setMissing = (isMissing) => {
    card.querySelector(".image").hidden = isMissing;
    card.querySelector(".missing").hidden = !isMissing;
  };
  function tryVideo() {
    if (image.src.endsWith("jpeg=true")) return setMissing(true);
    const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, loop: true });
    const showFrame = () => {
      video.replaceWith(image);
      image.src = `${url}?jpeg=true`;
    };
    video.addEventListener("error", showFrame);
    video.addEventListener("loadedmetadata", () => {
      if (!video.videoWidth) return showFrame();
      image.replaceWith(video);
      setBlurred(card, card.querySelector(".image").ariaPressed !== "true");
    });
    video.src = `${url}#t=${card.dataset.seconds}`;
  }
  image.addEventListener("error", tryVideo);
  image.addEventListener("load", () => setMissing(false));
  if (image.complete && !image.naturalWidth) tryVideo();
}
