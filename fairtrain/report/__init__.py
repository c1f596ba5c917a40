"""Text, figures and pages for people."""
