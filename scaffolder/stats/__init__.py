"""Pure numerics: intervals, power and judge agreement. `docs/method.md` gives the reasons."""
