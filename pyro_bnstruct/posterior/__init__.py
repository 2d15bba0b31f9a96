"""The posterior as users meet it: labelled summaries, diagnostics and files."""
