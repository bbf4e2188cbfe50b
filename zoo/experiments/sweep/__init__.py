"""Many runs of one recipe, as trials of an Optuna study."""
