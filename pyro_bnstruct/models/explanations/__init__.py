"""Why an effect or an unusual value came about: mediation and root causes."""
