"""The VLM judge: its policy, its prompt and its back ends."""
