"""The declarations. Every `Operator` in a module here is found by discovery."""
