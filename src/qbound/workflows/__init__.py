"""The public functions: each joins the parts below it."""
