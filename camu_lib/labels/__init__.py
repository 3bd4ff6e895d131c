"""Import, retraction and storage of moderators' decisions."""
