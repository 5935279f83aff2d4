"""The analytical model. `docs/model.md` has the equations."""
