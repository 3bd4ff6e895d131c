// The page of one upload, on which a moderator can reverse its verdict.
import { bindControls, buildDecision, describeDecision, getCard, postUntilAnswered, setBlurred, watchImage } from "./card.js";
import { showStatus } from "./site.js";

if (getCard()) {
  watchImage(getCard());
  bindControls(async (action, card) => {
    const decision = buildDecision(card, action);
    await postUntilAnswered("/api/decisions", decision);
    setBlurred(card, true);
    sessionStorage.status = describeDecision(card, decision);
    location.reload();
  });
  showStatus(sessionStorage.status ?? "");
}
delete sessionStorage.status;
