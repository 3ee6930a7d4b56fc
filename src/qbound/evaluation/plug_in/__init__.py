"""The plug-in estimator: a policy's value in the model made by counting the tested rows."""
