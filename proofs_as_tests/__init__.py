"""The laws of runtime_train as Hypothesis properties. They test; only Lean proves."""
