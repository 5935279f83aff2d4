"""The chains of Wang, Xu and Wu (2022) as they are printed."""
