"""The web application in which moderators decide the review queue. It imports no torch."""
