"""What a logged model answers. Logged models import it, so it cannot move."""
