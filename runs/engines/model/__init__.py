"""The model's own process. Nothing else imports torch or transformers."""
