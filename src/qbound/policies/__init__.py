"""What to do in each state, and the forms in which a policy is shown."""
