"""The pages of `report --html`, `diff --html` and `view`. Python summarises; `static/` draws."""
