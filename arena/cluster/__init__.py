"""Workers on Ray. Only this package and `selfplay.learner_group` import it."""
